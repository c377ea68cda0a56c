"""Print the lowest version that setup.cfg allows of each dependency that decoding can need."""

import configparser
import re

config = configparser.ConfigParser()
config.read("setup.cfg")
extras = config["options.extras_require"]
lines = "".join([config["options"]["install_requires"], *(extras[name] for name in ("las", "pcd", "e57", "ros"))])
for name, version in re.findall(r"([\w.\[\]-]+)>=([\d.]+)", lines):
    if name != "torch":  # whose older builds come only with gigabytes of CUDA
        print(f"{name}=={version}")
