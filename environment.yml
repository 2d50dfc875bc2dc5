# For conda, mamba or micromamba. The dependencies come from pyproject.toml, through pip,
# because conda-forge has no PyStan 3.
name: kikime
channels:
  - conda-forge
dependencies:
  - python=3.12
  - cxx-compiler
  - pip
  - pip:
      - --editable .
