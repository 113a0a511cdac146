"""Looking in on a job between its steps."""

from contextlib import contextmanager

from pycbf.progress import Progress


class Watcher(Progress):
    """Keeps the notes, and runs `action` once, as the step `title` starts."""

    def __init__(self, title=None, action=None):
        self.notes, self.actions = [], {title: action}

    @contextmanager
    def step(self, title, total=None):
        self.actions.pop(title, lambda: None)()
        yield lambda done: None

    def note(self, message):
        self.notes.append(message)
