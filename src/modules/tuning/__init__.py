"""Search spaces, and strategies that propose what to try next. They know no SQL and no Keras.

A strategy keeps no state: what it proposes is a function of the space, a seed and the trials so far.
"""

from .search import STRATEGIES, Search
from .space import Config, Space
from .trials import Trial

__all__ = ["STRATEGIES", "Config", "Search", "Space", "Trial"]
