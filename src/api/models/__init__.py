"""The functions that manage, export and import models, and list devices."""
