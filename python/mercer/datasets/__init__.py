"""Data to try the methods on: one classic table and one synthetic spectral image."""

from mercer.datasets._crabs import load_crabs
from mercer.datasets._spectra import make_spectra

__all__ = ["load_crabs", "make_spectra"]
