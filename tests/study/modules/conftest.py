from torch_modules.conftest import one_thread

__all__ = ["one_thread"]
