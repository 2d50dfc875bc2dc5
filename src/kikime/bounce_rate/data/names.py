"""What analytics tools call their columns. Each list is in order of preference, and is matched by `name_key`."""

PAGE = (
    *("page", "landing page + query string", "landing page", "landingPagePlusQueryString", "entry page"),
    *(
        "entry page url",
        "visit:entry_page",
        "ランディング ページ + クエリ文字列",
        "ランディング ページ",
        "入口ページ URL",
        "actionDetails_0_url",
    ),
)
REFERRER = (
    *("referrer", "session source / medium", "sessionSourceMedium", "session source", "source / medium", "source"),
    *("セッションの参照元 / メディア", "セッションの参照元", "セッション参照元", "参照元 / メディア", "参照元"),
    *("session primary channel group (default channel group)", "session default channel group", "channel"),
    *(
        "セッションのメインのチャネル グループ（デフォルト チャネル グループ）",
        "セッションのデフォルト チャネル グループ",
    ),
    *("default channel grouping", "referrerName", "visit:source"),
)
GROUPS = {"page": PAGE, "referrer": REFERRER}
DEVICE = ("device", "device category", "deviceType", "visit:device", "デバイス カテゴリ")
VISITOR = (
    *("new / returning", "new / established", "newVsReturning", "user type", "visitorType", "新規 / 既存"),
    *("新規またはリピーター", "ユーザー タイプ"),
)
SESSION_NUMBER = ("ga_session_number", "session number", "visitNumber")
DATE = ("date", "日付")
TIME = (
    *(
        "time",
        "timestamp",
        "datetime",
        "session start",
        "date + hour (YYYYMMDDHH)",
        "dateHour",
        "dateHourMinute",
        "日時（YYYYMMDDHH）",
    ),
    *("date + hour + minute (YYYYMMDDHHMM)", "日時", "firstActionTimestamp", "visitStartTime", "time:hour", *DATE),
)
HOUR = ("hour", "時間", "時")
COVARIATES = ("bookmarks", "lines", "holiday", "desktop", "daytime", "returning")

TRIALS = (
    *(
        "sessions",
        "セッション",
        "セッション数",
        "entry_nb_visits",
        "total_entrances",
        "entrances",
        "入口（ブラウズ開始）",
    ),
    *("visits", "trials"),
)
SHOWN = ("impressions", "表示回数")  # The trials of a click. In GA4 the second means views, which are no sessions.
# Exact counts come before rates. Engagement is turned into bounces, so that every export gives the same answer.
OUTCOMES = {
    "bounces": (
        *("bounced", "bounce", "is bounce", "bounces", "totals.bounces", "entry_bounce_count", "bounce_count"),
        *("直帰", "直帰数"),
    ),
    "engaged": (
        *("engaged sessions", "session engaged", "engaged"),
        *("エンゲージのあったセッション数", "エンゲージメントのあったセッション数"),
    ),
    "bounce_rate": ("bounce rate", "直帰率"),
    "engagement_rate": ("engagement rate", "エンゲージメント率"),
    "actions": ("actions",),
    "successes": ("clicks", "clicked", "click", "クリック数"),
    "success_rate": ("ctr", "click rate", "クリック率"),
}

ONE_SESSION = ("bounced", "bounce", "isbounce", "sessionengaged", "clicked")  # As `name_key` writes them.
SESSION_ID = ("session key", "session id", "idVisit", "ga_session_id")
USER_ID = ("user_pseudo_id", "user id", "user", "client id", "visitor id", "fullVisitorId")
PERIOD = ("period", "month", "year month", "week", "年月", "月", "週")
DATE_RANGE = ("date range", "date comparison", "期間")
# A session has many values of each of these, and so would stand in many rows.
SPLITS_SESSIONS = (
    *(
        "event name",
        "イベント名",
        "page path and screen class",
        "page path + query string",
        "pagePath",
        "page location",
    ),
    *(
        "pagePathPlusQueryString",
        "page title and screen class",
        "page title",
        "fullPageUrl",
        "unifiedPagePathScreen",
        "unifiedPageScreen",
        "unifiedScreenClass",
        "unifiedScreenName",
        "ページ タイトル",
        "ページ タイトルとスクリーン クラス",
        "ページパス + クエリ文字列",
        "ページパスとスクリーン クラス",
    ),
)
# These define a bounce, so they cannot explain one.
DEFINES_BOUNCE = (
    *("average engagement time per session", "engagement time", "key events", "pageviews", "views per session"),
    *(
        "visit duration",
        "session duration",
        "avg. session duration",
        "キーイベント",
        "セッションあたりの平均エンゲージメント時間",
    ),
    *(name for kind in ("bounces", "engaged", "bounce_rate", "engagement_rate", "actions") for name in OUTCOMES[kind]),
)
ALL_USERS = ("all users", "すべてのユーザー")
SEGMENT = ("segment", "セグメント")

NOT_SET = "(not set)"
NOT_A_LEVEL = (NOT_SET, "(other)", "Others", "その他")

EXPECTED = (*PAGE, *REFERRER, *TRIALS, *SHOWN, *(name for names in OUTCOMES.values() for name in names))
# Not signs of the right table, but worth keeping from a large file.
ALSO_USED = (
    *DEVICE,
    *VISITOR,
    *SESSION_NUMBER,
    *TIME,
    *HOUR,
    *COVARIATES,
    *SESSION_ID,
    *USER_ID,
    *PERIOD,
    *SPLITS_SESSIONS,
)
