from .plot import figure as figure
from .presenting import columns as columns
from .presenting import decode as decode
from .presenting import encode as encode
from .presenting import facts as facts
