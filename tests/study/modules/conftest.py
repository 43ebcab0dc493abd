from training.pytorch.conftest import one_thread

__all__ = ["one_thread"]
