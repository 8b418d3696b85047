"""The term for time: a level, a slope and seasons that wander and are carried forward."""
