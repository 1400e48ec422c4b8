def split(cents, people):
    """Shares a bill so that the shares add up to it, and differ by at most a cent."""
    if people < 1:
        raise ValueError("someone has to pay")
    share, rest = divmod(cents, people)
    return [share + 1] * rest + [share] * (people - rest)
