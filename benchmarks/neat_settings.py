"""neat-python's configuration, which it reads only from a file."""

import configparser
import tempfile
from pathlib import Path

import neat


def neat_config(**changes: object) -> neat.Config:
    """Load ``neat.ini``, with other values for some of its keys."""
    path = Path(__file__).with_name("neat.ini")
    parser = configparser.ConfigParser()
    parser.read(path)
    for key, value in changes.items():
        (section,) = (section for section in parser.values() if key in section)
        section[key] = str(value)
    with tempfile.TemporaryDirectory() as folder:
        changed = Path(folder, path.name)
        with changed.open("w") as file:
            parser.write(file)
        parts = neat.DefaultReproduction, neat.DefaultSpeciesSet, neat.DefaultStagnation
        return neat.Config(neat.DefaultGenome, *parts, str(changed))
