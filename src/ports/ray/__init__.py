"""Segment workers as actors on a Ray cluster.

    coordinator (engine.py) ══ driver process (driver.py, actor_pool.py) ── network ── actors (actor.py)

Ray ends a process that loses its cluster, so only the driver, a child like a local worker, ever loads it.
"""
