import gc
import os

# Tests already run in parallel, and their matrices are too small to gain from threads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
# So worker processes start only in the tests that ask for them.
os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")

# With so many libraries loaded, the default thresholds spend a tenth of the time in full collections.
gc.set_threshold(50_000)
