"""Read, write, convert and compare safetensors checkpoints with NumPy alone."""

from dtypes.checkpoint._convert import convert as convert
from dtypes.checkpoint._diff import diff as diff
from dtypes.checkpoint._folder import Checkpoint as Checkpoint
from dtypes.checkpoint._folder import load as load
from dtypes.checkpoint._report import Report as Report
from dtypes.checkpoint._safetensors import save as save
