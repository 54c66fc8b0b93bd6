"""Search spaces, and strategies that propose what to try next. They know no SQL and no Keras.

A strategy keeps no state: what it proposes is a function of the space, a seed and the trials so far.
"""

from .dimensions import identity
from .search import STRATEGIES, Search
from .space import Config, Space
from .trials import SIGNS, Trial, TrialRecord, checked

__all__ = ["SIGNS", "STRATEGIES", "Config", "Search", "Space", "Trial", "TrialRecord", "checked", "identity"]
