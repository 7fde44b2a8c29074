"""Objects that hold a setting where a repr does not show it."""

import threading
from dataclasses import dataclass
from enum import Enum

from pydantic import BaseModel, PrivateAttr


class Language(Enum):
    fr = "French"
    de = "German"


class Bot:
    def __init__(self, setting):
        self.setting, self.itself, self.lock = setting, self, threading.Lock()

    def run(self, question):
        return f"{self.setting}: {question}"

    __call__ = run


@dataclass(slots=True)
class Slotted:
    setting: str


class Private(BaseModel):
    _setting: str = PrivateAttr()


def private(setting):
    held = Private()
    held._setting = setting
    return held
