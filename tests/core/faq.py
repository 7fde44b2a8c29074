from krites_core import Curated, Policy

HONEY = Curated("Can my dog have honey?", "In small amounts.", "honey")
LOOSE = "Is honey all right for my pup?"


def policy(**fields):
    return Policy(**{"judge_calls_per_second": None} | fields)


def origin(hit):
    return hit and hit.origin
