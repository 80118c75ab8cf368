"""Support vector machines, all on one SMO solver."""

from mercer.svm._classifiers import SVC, NuSVC
from mercer.svm._one_class import OneClassSVM
from mercer.svm._regressors import SVR, NuSVR

__all__ = ["SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"]
