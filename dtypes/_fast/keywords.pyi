ROUNDINGS: tuple[str, ...]
