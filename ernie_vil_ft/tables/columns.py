"""Tells what a table's columns hold, and which split a name or a cell stands for."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import some
from ernie_vil_ft.formats.manifest import split_called

# Best first, and spelt as `plain_name` leaves them.
_USUAL_NAMES = {
    "image": "image images imagepath imagefile imagename imagefilename filename filepath path file img imgpath imgname "
    "photo picture 图片 图像 照片 图片路径 图像路径 图片名 图片名称 图片文件 文件名 文件路径 文件 路径 "
    "圖片 圖像 檔名 檔案名稱 imageid imageurl",
    "video": "video videos videopath videofile videoname clip 视频 视频路径 视频文件 视频名称",
    "caption": "captions caption text texts description sentence sentences prompt "
    "描述 图片描述 文本 文字 说明 字幕 title 标题",
    "label": "label labels class classname labelname category 类别 分类 标签 类名 类别名称 類別 分類 標籤",
    "split": "split subset partition set 划分 数据集 集合",
    # The product that a photo shows. A style comes before its colours and sizes.
    "group": "spu spuid styleid stylecode 款号 productid productcode productno productnumber itemid itemcode itemno "
    "itemnumber goodsid articleid 商品编号 商品编码 商品id 商品货号 产品编号 产品编码 产品id 货号 "
    "sku skuid skucode sku编号 sku编码 asin barcode gtin ean upc 条码 条形码 商品条码",
}
# Names that often mean something else. They count only where a table has no usual name for the media, or none
# for the meaning.
_LAST_RESORTS = {
    "image": "filepaths filenames imagepaths paths imgid jpg png webp id idcode fname name key 编号 图片编号 图片id",
    "video": "videoid mp4",
    "caption": "comment raw txt",
    "label": "choice choices tags tag breed species diagnosis target classid labelid categoryid finelabel cls",
}
# What a shop shows of a product.
_PRODUCT_NAMES = (
    "title name productname producttitle productdisplayname itemname goodsname "
    "商品名称 商品名 商品标题 产品名称 品名 名称 标题 商品 商品名稱 名稱 標題"
)
_PRICES = "price saleprice sellingprice retailprice unitprice 售价 现价 价格 销售价 零售价 商品价格 单价 售價 價格"
_UNIT_IN_BRACKETS = re.compile(r"\s*[(（].*[)）]\s*$")
_NUMBERED_CAPTION = re.compile(r"(caption|text|sentence|description|描述|文本)\d+")
_SPLIT_FLAG = re.compile(r"is(train|training|valid|val|validation|test)(?:img|image|set)?")
# The columns that flags name, by role.
Chosen = Mapping[str, Sequence[str]]

_FILLER = r"(?:set|data|dataset|images?|imgs?|photos?|pics?|videos?|split|public|private|集|数据集?|图片|图像|样本)"
_SPLIT_WORD = "train|training|trainval|restval|valid|val|validation|dev|eval|evaluation|test|testing|训练|验证|测试"
_SPLIT_NAME = re.compile(rf"[\W\d_]*{_FILLER}?[\W_]*({_SPLIT_WORD})[\W_]*{_FILLER}?[\W\d_]*")
_WORD_GAP = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
# Karpathy's "restval" is the part of COCO's validation set that he trains on.
_OTHER_WORDS = {"trainval": "train", "restval": "train", "eval": "valid", "evaluation": "valid"}


@dataclass(frozen=True)
class Columns:
    """The column that fills each role."""

    image: str | None
    video: str | None
    captions: tuple[str, ...]
    label: str | None
    split: str | None
    group: str | None
    # The columns of true and false that give the split, where none names it.
    split_flags: tuple[str, ...] = ()

    @property
    def media(self) -> list[str]:
        """The columns of images and of videos."""
        return [name for name in (self.image, self.video) if name]

    @property
    def has_meaning(self) -> bool:
        """Whether there are captions or labels."""
        return bool(self.captions or self.label)

    @property
    def used(self) -> set[str]:
        """Every column that has a role."""
        return {name for name in (*self.media, *self.captions, self.label, self.split, self.group) if name}


def plain_name(name: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\s_\-#*:.]", "", unicodedata.normalize("NFKC", name)).lower()


def media_columns(names: Sequence[str], chosen: Chosen) -> list[str]:
    """The columns that could hold images, best first, and then those that could hold videos."""
    return _candidates(names, "image", chosen) + _candidates(names, "video", chosen)


def label_columns(names: Sequence[str], chosen: Chosen) -> list[str]:
    """The columns that could hold labels, best first."""
    return _candidates(names, "label", chosen)


def caption_columns(names: Sequence[str]) -> list[str]:
    """The best column of captions, and any that are numbered: caption1, caption2."""
    return _candidates(names, "caption", {})[:1] + _numbered_captions(names)


def product_name_column(names: Sequence[str]) -> str | None:
    """The column that says what a product is called."""
    return next(iter(_named(names, _PRODUCT_NAMES, {}) + caption_columns(names)), None)


def price_column(names: Sequence[str]) -> str | None:
    """The column of what a customer pays, such as price or 价格（元）."""
    by_bare_name = {_UNIT_IN_BRACKETS.sub("", name): name for name in names}
    found = _named(list(by_bare_name), _PRICES, {})
    return by_bare_name[found[0]] if found else None


def text_id_columns(names: Sequence[str]) -> list[str]:
    """The columns that give a text its id."""
    return [name for name in names if plain_name(name) == "textid"]


def is_split_flag(name: str) -> bool:
    """Whether a column marks a split with true and false, as fastai's is_valid does."""
    return bool(_SPLIT_FLAG.fullmatch(plain_name(name)))


def flagged_split(flags: Mapping[str, bool]) -> str:
    """The split of a row with these values in columns such as is_valid. What is not for training is for the test."""
    splits = {split_meant(_SPLIT_FLAG.sub(r"\1", plain_name(name))): is_set for name, is_set in flags.items()}
    for split in ("test", "valid"):
        if splits.get(split):
            return split
    if splits.get("train", True):
        return "train"
    return "test"


def names_media(names: Sequence[str], chosen: Chosen) -> bool:
    """Whether a flag or a usual name gives a column of images or videos."""
    return bool(media_columns(names, chosen))


def names_meaning(names: Sequence[str], chosen: Chosen) -> bool:
    """Whether a flag or a usual name gives a column of captions or labels."""
    return bool(_candidates(names, "caption", chosen) or label_columns(names, chosen) or _numbered_captions(names))


def find_columns(names: Sequence[str], chosen: Chosen) -> Columns:
    """The best column for each role that has one."""
    found = {role: _candidates(names, role, chosen) for role in _USUAL_NAMES}
    if not names_media(names, chosen):
        found["video"] = _named(names, _LAST_RESORTS["video"], chosen)
        if not found["video"]:
            found["image"] = _named(names, _LAST_RESORTS["image"], chosen)
    if not names_meaning(names, chosen):
        found["caption"] = _named(names, _LAST_RESORTS["caption"], chosen)
        found["label"] = _named(names, _LAST_RESORTS["label"], chosen)
        # Beside a label, a comment is a remark on it.
        if found["label"]:
            found["caption"] = []
    captions = found["caption"]
    if not chosen.get("caption"):
        captions = captions[:1] + _numbered_captions(names)
    best = {role: next(iter(columns), None) for role, columns in found.items()}
    return Columns(
        image=best["image"],
        video=best["video"],
        captions=tuple(captions),
        label=best["label"],
        split=best["split"],
        group=best["group"],
    )


def check_chosen(names: Sequence[str], chosen: Chosen, table: str) -> None:
    """Raise an InputError for each flag that names no column of the table."""
    diagnostics = Diagnostics()
    for role, flagged in chosen.items():
        for name in flagged:
            if not _candidates(names, role, {role: [name]}):
                diagnostics.error(
                    "no-such-column",
                    '{flag} "{name}" is not a column of {table}.',
                    detail="Its columns are: {columns}.",
                    fix="name one that is.",
                    flag=f"--{role}-column",
                    name=name,
                    table=table,
                    columns=some(filter(None, names), limit=15),
                )
    diagnostics.raise_problems()


def warn_of_rivals(names: Sequence[str], chosen: Chosen, table: str, diagnostics: Diagnostics) -> None:
    """Warn where several columns could hold the captions, or the labels."""
    for role in ("caption", "label"):
        found = _candidates(names, role, chosen)
        if len(found) > 1 and not chosen.get(role):
            diagnostics.warning(
                "rival-columns",
                '{table}: the column "{used}" was read, and not {others}. To choose another, pass {flag}.',
                table=table,
                used=found[0],
                others=some(found[1:]),
                flag=f"--{role}-column",
            )


def _candidates(names: Sequence[str], role: str, chosen: Chosen) -> list[str]:
    """Columns that could fill `role`, best first. A flag settles it."""
    if not chosen.get(role):
        return _named(names, _USUAL_NAMES[role], chosen)
    found = []
    for flagged in chosen[role]:
        if flagged in names:
            found.append(flagged)
        else:
            found += [name for name in names if plain_name(name) == plain_name(flagged)]
    return found


def _named(names: Sequence[str], known_names: str, chosen: Chosen) -> list[str]:
    """The columns that have one of `known_names`, in that order. A flag keeps its column from other roles."""
    ranks = {known: rank for rank, known in enumerate(known_names.split())}
    for flagged in chosen.values():
        for name in flagged:
            ranks.pop(plain_name(name), None)
    found = [name for name in names if plain_name(name) in ranks]
    return sorted(found, key=lambda name: ranks[plain_name(name)])


def _numbered_captions(names: Sequence[str]) -> list[str]:
    return [name for name in names if _NUMBERED_CAPTION.fullmatch(plain_name(name))]


@lru_cache(maxsize=4096)
def split_meant(name: str) -> str | None:
    """The split of a name that says nothing else: val, train_set, test1, train2017, 训练集. Not "train station"."""
    found = _SPLIT_NAME.fullmatch(unicodedata.normalize("NFKC", name).strip().lower())
    if not found:
        return None
    return _OTHER_WORDS.get(found[1]) or split_called(found[1])


def split_in_name(name: str) -> str | None:
    """The split of a name that has one among its words: val_list, trainLabels, captions_train2017."""
    return first_split(_WORD_GAP.split(name))


def first_split(names: Iterable[str]) -> str | None:
    """The split that the first such name means, as among the folders of a path."""
    return next(filter(None, map(split_meant, names)), None)
