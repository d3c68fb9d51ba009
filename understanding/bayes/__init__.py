"""Ridge as a prior. Only `graph` imports PyMC, only `nuts` nutpie, and both load on first use."""

from understanding.settings import give_pytensor_a_folder

give_pytensor_a_folder()
