import pytest

from earmark.runtime.onnx.int8 import products_are_exact

needs_int8 = pytest.mark.skipif(not products_are_exact(), reason="this CPU has no VNNI")
