"""The signs by which a source says that an answer is not for everyone, or not for now.

Owners name their columns freely, so no list of restrictions is ever complete. The rule therefore
runs the other way, in every format: a short value in a column that Krites does not read is taken
for a restriction, unless the column's name is known to be harmless. A false alarm costs an option
on the command line, and a miss publishes the answer.
"""

import functools
import re
import unicodedata
from datetime import date
from typing import Any

from krites_core.curation.files.columns import fold
from krites_core.curation.files.dates import read_date


def folded(words: str) -> frozenset[str]:
    return frozenset(map(fold, words.split()))


def _words(text: str) -> str:
    """Text in lower case without accents, with one space between words, also in camelCase."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text[:200])
    return " ".join(map(fold, re.findall(r"[^\W_]+", unicodedata.normalize("NFC", spaced))))


def _any_word(patterns: str) -> re.Pattern[str]:
    """Finds one of these in `_words`. Other scripts than Latin may be a part of a word."""
    return re.compile(
        "|".join(
            rf"\b{each.replace('_', ' ?')}\b" if each.isascii() else fold(each)
            for each in patterns.split()
        )
    )


YES = folded("yes y x true 1 ok accept accepted ja oui sí sim да 是 はい")
NO = folded("no n false 0 nein non não нет 否 いいえ")
_TICKS = dict.fromkeys("✓✔✅☑", "yes") | dict.fromkeys("✗✘❌☐", "no")
_EVERYONE = folded("all any everyone everybody public global worldwide")
PUBLISHED = (
    YES
    | _EVERYONE
    | folded(
        """published publish live active approved enabled visible external veröffentlicht
        öffentlich publicado público publié 已发布 公开 公開"""
    )
)
_NOTHING = _EVERYONE | {"", "none", "null", "na", "success", "200"}

_UNSERVED = r"""drafts? wip internal private confidential secret restricted unpublished archived?
    staff (agents?|employees?|admins?)_(only|use|notes?) not_for_(customers|clients|publication)
    (do_)?not_(publish(ed)?|share|public|disclose)
    (in|under|needs|pending|awaiting)_(review|approval) entwurf intern[aeo]? vertraulich borrador
    brouillon bozza rascunho 草稿 内部 內部 社内 下書き 非公開 черновик внутренний 내부 비공개"""
_FILLER = "(for|use|only|our|the|do(c|cument|cumentation)s?|faqs?|notes?|articles?|questions|kb)"
_LABEL = re.compile(rf"({_FILLER} )*({_any_word(_UNSERVED).pattern})( {_FILLER})*")
_SHOUTED = re.compile(r"(?<![A-Za-z])(INTERNAL|DRAFT|CONFIDENTIAL)(?![A-Za-z])")
STAFF_ONLY = r"(internal|staff|agents?)[ _-](only|notes?|use( only)?)"
"""Marks a part of an answer, where a bare "internal" or "draft" is too often its subject."""

# A column with one of these words in its name describes an entry or lays out its page.
_DESCRIBES = _any_word(
    r"""url href links? image icon counts? views? votes? rating related (account|site)_id show_date
    position order weight toc contents comments? ping notes? seo (ex|in)ternal_id has_draft
    permalink permission_group outdated source default featured pinned promoted popular\w* sticky
    helpful breadcrumbs? shares reading clicks hits thumbs total statistics layout template
    sidebar nav menu alias(es)? redirects? pagination per_page prompts hierarchy class_list yoast
    (workspace|agent|kb)_id in_language ^success$ ^offset$ has_(more|children) sort seq(uence)?
    cursor suggested change_status tool_calls ^tools header grand_parent"""
)
_NEVER_LIMITS = _any_word(
    r"""(sub)?title description summary excerpt slug authors? owners? editors? reviewers?
    contributors? ^by$ (?!used|viewed|accessed|seen)\w+(ed|en)_by"""
)
# These make a limit of a name that would otherwise describe: "Can view", "Owners only".
_GATES = _any_word(r"only restrict\w+ access can job_title order_type")
# These file an entry, but only where a name has no other word: "category", not "partner category".
_FILING = _any_word(
    r"""(sub)?[ck]ategor\w* (sub)?topics? sections? subjects? them[ae]s? themes temas? keywords?
    tags? labels? names? type typ tipo kind class parent format group area folder collection
    chapter heading pages? file\w* path intents? priority rank difficulty confidence score
    frequency code ref\w* n no nr number ticket remarks? memo feedback examples? version revision
    contact e_mail column unnamed (uu|gu|u)?ids? key index row line chunk length size hash date time
    series faqs? articles? entry doc(ument)? main primary sub next previous of de \d+ rubri\w+ konu
    not(as?|iz\w*) [ck]om+enta\w+ bemerkung\w* quelle fuente aut(or|eur) aciklama
    分类 分類 类别 類別 类型 标签 备注 備考 カテゴリ タグ 카테고리 분류 категория тема"""
)
# Another form of the entry's text, such as "Answer (FR)".
_WORDING = _any_word(r"\w*questions?\w* answers? preguntas? body content text")
# These are harmless, and say nothing of the fields that they hold.
_HOLDER = _any_word(r"meta\w* info extra misc other details? context")
# These say who gets it.
_PLACE = r"countr(y|ies) regions? city land pais pays"
_READERS = _any_word(
    _PLACE
    + r""" plans? tiers? segments? roles? subscriptions? members\w* editions? tenants? brands?
    markets? products? platforms? channels? locales languages audiences? permissions? acl groups
    eligib\w+ entitle\w+ departments? territor\w+ jurisdictions? branch(es)? stores? sites?
    locations? org(ani[sz]ation)?s? accounts? packages? licen[cs]e_(type|level) scope who criteria
    (customer|user|client|security)_(type|group|class|level|filter)s? (app|min|max)_version
    appli(es|cable) ^for$ (visible|available|shown?|valid|limited)_(to|for) available_in tarif
    ziel(gruppe|land) produ(kt|cto|it) 对象 対象 地区 地域"""
)
# These hold it back unless the cell says no.
_CLOSES = _any_word(
    rf"""{_UNSERVED} only not restrict\w+ sensitiv\w+ classification security
    privacy access clearance nda login auth authenticat\w+ password protected gated paywall\w* paid
    premium beta hidden hide unlisted no_index disabled inactive deleted removed retired obsolete
    deprecated superseded expir\w+ ends? until till through deadline embargo\w* sunset
    skip exclude\w* offline"""
)
# These hold it back unless the cell says yes.
_OPENS = _any_word(
    r"""status state visib\w+ sichtbar\w* public publish(ed)? show display external facing ready
    verified reviewed approv\w+ live active enabled valid include\w* available shar(e|ing)
    可见 公开 公開 видимость"""
)
# Some readers, in a column such as "group" that otherwise files an entry.
_WHO = _any_word(
    r"""employees? agents? managers? admins? hr partners? resellers? members? subscribers?
    students? vip b2b pro premium enterprise gold platinum"""
)
# Dates of an entry's history, and dates that limit it only while they are ahead.
_RECORDED = _any_word(
    r"""(last)?(creat|updat|modif|edit|chang|review|check|verif|generat|export|import|sync)\w*
    approv\w+ added last_mod ^time(stamp)?$ erstellt geandert aktualisiert stand jour
    (crea|actualiz|atualiz)\w+ 更新 作成 创建"""
)
_POSTED = _any_word(
    r"pub(lish\w*|lication)? posted ^(\w\w_)?(date|datum|fecha|data)(_gmt)?$ 日期 日付"
)
_GROUPING = _any_word("group class type")
# Up to three words that are no address or question, and no sentence in a script without spaces.
_SHORT_VALUE = re.compile(r"(?!\S*[@/]\S*\.)\S{1,40}(?: \S{1,24}){0,2}(?<![?。？！])")
# These limit an answer in whatever column they stand.
_SAYS_WHO = re.compile(r"(?i)only( \S+){1,3}|(\S+[ _-]){1,3}only\W?|(1[368]|21)\+")
_SUBJECT = _any_word(r"products? (web)?sites? company brand org(ani[sz]ation)? project app schema")
_DATE = re.compile(
    r"(?:\d\d?[./-]\d\d?[./-]|(?:\d\d? )?[A-Z][a-z]{2,8}\.? (?:\d\d?,? )?|(?=\d{4}[./-]\d\d?[./-]))"
    r"([12]\d{3})\b.{0,30}"
)


def word_of(cell: str) -> str:
    """A cell as it is compared with `YES`, `NO` and `PUBLISHED`."""
    return _TICKS.get(cell.strip()[:1]) or fold(cell.strip().removesuffix(".0"))


@functools.lru_cache(maxsize=1024)
def is_unserved(label: str) -> bool:
    """Whether a name, a heading or a cell is marked as not for the public.

    "Internal docs", "[Draft] Prices" and "INTERNAL prices" are, but not "Internal transfers".
    """
    pieces = re.split(r"[()\[\]【】:：|;]|\s[-–—]\s", label)
    shouted = not label.isupper() and _SHOUTED.search(label)
    return bool(shouted) or any(_LABEL.fullmatch(_words(piece)) for piece in pieces)


@functools.lru_cache(maxsize=1024)
def _has(kind: re.Pattern[str], name: str) -> bool:
    return bool(kind.search(_words(name)))


def names_readers(name: str) -> bool:
    """Whether a column seems to say who gets an answer."""
    return _has(_READERS, name)


def is_place(name: str) -> bool:
    return bool(re.fullmatch(_PLACE.replace(" ", "|"), fold(name)))


def names_subject(name: str) -> bool:
    """Whether a field at the top of a file says what all of the file is about."""
    return _has(_SUBJECT, name)


def may_limit(name: str, value: Any) -> bool:
    """Whether a column that Krites does not read may limit who gets an answer, or when."""
    if isinstance(value, list):
        return any(may_limit(name, item) for item in value)
    if isinstance(value, dict):
        if "value" in value and (key := value.get("name") or value.get("key")):
            return may_limit(str(key), value["value"])
        return any(may_limit(f"{name}.{key}", each) for key, each in value.items())
    text = "" if value is None else str(getattr(value, "when", None) or value).strip()[:100]
    return _text_may_limit(name, text)


@functools.lru_cache(maxsize=1024)
def _text_may_limit(name: str, text: str) -> bool:
    if (word := word_of(text)) in _NOTHING:
        return False
    if "." not in name and _has(_GATES, name) and not _DATE.fullmatch(text):
        return word not in NO
    if _SAYS_WHO.fullmatch(text):
        return True
    if _has(_NEVER_LIMITS, name):
        return False
    if dated := _DATE.fullmatch(text):
        if _has(_POSTED, name) and not _has(_CLOSES, name):
            return int(dated[1]) >= date.today().year and _is_ahead(text)
        return not (_has(_RECORDED, name) or _has(_DESCRIBES, name))
    if any(map(is_unserved, text.split(","))):
        return True
    # The last word says what a column holds: "Default plan" is a plan, and "Plan URL" an address.
    if _has(_DESCRIBES, name) and ("." in name or not names_readers(_words(name).split()[-1])):
        return False
    if _has(_CLOSES, name) or names_readers(name):
        return word not in NO
    if _has(_OPENS, name):
        return word not in PUBLISHED
    if any(may_limit(*pair) for pair in re.findall(r"(?:^|[|;,] ?)([^\W\d]\w*)[:=](\w+)", text)):
        return True
    if _is_harmless(name):
        return _has(_GROUPING, name) and bool(_WHO.fullmatch(_words(text)))
    return all(_SHORT_VALUE.fullmatch(item) for item in re.split(r"\s*[,;|\n]\s*", text) if item)


def _is_harmless(name: str) -> bool:
    """A nested field is harmless if it, or a field around it, is: `category.colour`."""
    *around, own = map(_words, name.split("."))
    parts = [*around, _HOLDER.sub("", own)]
    files = any(not _FILING.sub("", part).strip() for part in parts)
    return files or _has(_WORDING, name) or _has(_RECORDED, name)


def _is_ahead(text: str) -> bool:
    try:
        return read_date(text, None).isoformat()[:10] > date.today().isoformat()
    except ValueError:
        return True
