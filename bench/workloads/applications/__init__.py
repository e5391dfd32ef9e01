"""Whole programs from many fields, as their users would write them.

Each was written without regard to the compiler, but the compiler has since been tuned on many of
them, so they are no held-out test.
"""

from bench.workloads.applications.biology import *
from bench.workloads.applications.engineering import *
from bench.workloads.applications.learning import *
from bench.workloads.applications.physics import *
from bench.workloads.applications.statistics import *

TITLE = "Applications"
