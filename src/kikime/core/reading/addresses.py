"""One page under several addresses."""

import re

import pandas as pd

from kikime.core.reading.files import TEXT

TRACKING = (
    r"utm_\w*|mtm_\w+|pk_\w+|hsa_\w+|mc_[ce]id|_ga|_gl|_hs\w+|gad_\w+|[gw]braid|(?:g|d|y|fb|ms|tt|tw)cli?k?id|"
    r"gclsrc|srsltid|igshid|li_fat_id|mkt_tok"
)
_TRACKING = re.compile(f"(?:{TRACKING})(=.*)?", re.IGNORECASE)


def plain_addresses(names: pd.Series) -> pd.Series:
    """Addresses without tracking parameters or a trailing slash. Other names stay as they are."""
    names = names.astype(TEXT)
    untidy = names.str.match(r"(/|https?://).*(\?|/$|/#)|https?://[^/]+$")
    names[untidy] = pd.array([_plain(address) for address in names[untidy]], dtype=TEXT)
    return names


def _plain(address: str) -> str:
    address, hash_sign, fragment = address.partition("#")
    path, _, query = address.partition("?")
    kept = "&".join(part for part in query.split("&") if part and not _TRACKING.fullmatch(part))
    if path.strip("/"):
        path = path.rstrip("/") + "/" * bool(re.fullmatch(r"https?://[^/]+/*", path))
    return path + "?" * bool(kept) + kept + hash_sign + fragment
