"""The estimators that plots take."""

from .._general.estimator import FunctionOnFunctionRegression
from .._nested.estimator import NestedReducedRankRegression
from .._nested.tensor import NestedReducedRankTensorRegression
from .._scalar.distance.coordinate_ridge import PrincipalCoordinateRidge
from .._scalar.distance.kernel_regression import KernelRegressionCV
from .._scalar.kernel.estimators import MultiKernelClassifier, MultiKernelRegression
from .._scalar.linear.classifier import ScalarOnFunctionClassifier
from .._scalar.linear.components import PrincipalComponentRegression
from .._scalar.linear.penalised import ScalarOnFunctionRegression
from .._time_varying.estimator import TimeVaryingReducedRankRegression

CLASSIFIER = ScalarOnFunctionClassifier
GENERAL = FunctionOnFunctionRegression
NESTED = NestedReducedRankRegression
TENSOR = NestedReducedRankTensorRegression
TIME_VARYING = TimeVaryingReducedRankRegression
KERNELS = MultiKernelRegression, MultiKernelClassifier
LINEAR = ScalarOnFunctionRegression, PrincipalComponentRegression
DISTANCE = KernelRegressionCV, PrincipalCoordinateRidge
SCALAR = *LINEAR, *DISTANCE
