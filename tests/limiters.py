"""Rate limiters as providers run them. Each is a function of the time: is this call let in?"""

import random
from collections import deque


def bucket(rate, burst):
    tokens, last = burst, 0.0

    def admit(now):
        nonlocal tokens, last
        tokens, last = min(burst, tokens + (now - last) * rate), now
        allowed = tokens >= 1
        tokens -= allowed
        return allowed

    return admit


def sliding_window(calls, seconds):
    admitted = deque()

    def admit(now):
        while admitted and admitted[0] <= now - seconds:
            admitted.popleft()
        if len(admitted) < calls:
            admitted.append(now)
            return True
        return False

    return admit


def fixed_window(calls, seconds):
    used = {}

    def admit(now):
        window = int((now + 0.3) // seconds)
        used[window] = used.get(window, 0) + 1
        return used[window] <= calls

    return admit


def at_random(share, seed):
    """Turns that share of calls away, at any speed."""
    draw = random.Random(seed).random
    return lambda now: draw() > share
