from .io.images import read_image as read_image
from .io.images import write_image as write_image
from .io.selection import Selection as Selection
from .ops.filters import separable_filter as separable_filter
from .ops.gradient_median import gradient_median as gradient_median
from .ops.histogram import histogram as histogram
from .ops.histogram import histogram2d as histogram2d
from .ops.laplacian import fit_generalized_laplacian as fit_generalized_laplacian
from .ops.median import median as median
from .ops.median import nanmedian as nanmedian
from .ops.poisson import integrate_gradients as integrate_gradients
from .ops.wavelets import wavelet_pyramid as wavelet_pyramid
from .runtime.errors import InputError as InputError
from .sequence.accumulator import Accumulator as Accumulator
from .sequence.decompose import decompose as decompose
from .sequence.result import load as load
from .sequence.windows import decompose_windows as decompose_windows
from .sphere.environment import EnvironmentMap as EnvironmentMap
from .sphere.files import read_environment as read_environment
from .sphere.files import write_environment as write_environment
from .sphere.harmonics import sh_analyze as sh_analyze
from .sphere.harmonics import sh_power as sh_power
from .sphere.harmonics import sh_synthesize as sh_synthesize
from .sphere.lighting import Sun as Sun
from .sphere.projections import Y_UP as Y_UP
from .sphere.statistics import illumination_statistics as illumination_statistics

__version__: str
