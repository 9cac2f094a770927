from .plot import figure as figure
from .presenting import columns as columns
from .presenting import facts as facts
from .saving import decode as decode
from .saving import encode as encode
