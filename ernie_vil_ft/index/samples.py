"""The queries that `embed` tries on an index, and their exact answers."""

from __future__ import annotations

import random
import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.parallel import evenly_spaced
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.formats.index_cells import cell_text
from ernie_vil_ft.formats.index_file import Among, Entry
from ernie_vil_ft.formats.index_table import IndexTable, rows_condition
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.tables.columns import caption_columns, label_columns

_SAMPLED_PICTURES = 200
_SAMPLED_TITLES = 100
# Few indexes show more than a handful of these. None is a translation of another.
_UNRELATED_WORDS = """
火山 足球比赛 挖掘机 钢琴 长城 大熊猫 暴风雪 股票走势图 医院的走廊 沙漠里的骆驼 高速公路 灭火器 海底的鲨鱼 婚礼
怎么办理护照 明天的天气 地铁站 一碗面条 洗衣机 饺子 茶叶 菠萝 酱油 螺丝刀 台灯 枕头 耳机 充电器
轮船 玫瑰花 兔子 蜜蜂 感冒药 洗发水 口红 项链 羽绒服 高跟鞋 行李箱 帐篷 积木 铅笔
字典 水泥 马桶 电风扇 瀑布 寺庙 招聘信息 鸡蛋
helicopter penguin a_bowl_of_soup microscope circuit_board campfire dinosaur_fossil oak_tree lighthouse pizza sofa
tractor butter strawberry wine salmon onion biscuits toaster mattress curtains ladder keyboard router battery truck
canoe horse owl spider tulip toothbrush nappies umbrella scarf pyjamas tennis_racket chess drum notebook candle mirror
brick glacier castle moon city_at_night cheap_flights insurance how_to_learn_french
"""
UNRELATED = [word.replace("_", " ") for word in _UNRELATED_WORDS.split()]


class Samples:
    """Queries like those that the index will get. Nothing is read or encoded until it is needed."""

    def __init__(self, table: IndexTable, model: LoadedModel) -> None:
        self._table = table
        self._model = model
        self.encodes_text = model.description.encodes_text
        self.among: Among = "images" if table.count("images") else "texts"

    @cached_property
    def rows(self) -> tuple[list[Entry], Vectors]:
        """Some rows, with their vectors."""
        numbers = self._table.row_numbers(self.among)
        chosen = random.Random(0).sample(numbers, min(len(numbers), _SAMPLED_PICTURES))
        return self._table.with_vectors([rows_condition(chosen)], len(chosen))

    @cached_property
    def titles(self) -> list[tuple[str, Entry]]:
        """The titles of some products."""
        titles = []
        for entry in self.rows[0]:
            cells = entry.cells
            for name in caption_columns(list(cells))[:1]:
                titles.append((cell_text(cells[name]), entry))
        return evenly_spaced([(title, entry) for title, entry in titles if title], _SAMPLED_TITLES)

    @cached_property
    def mixed_titles(self) -> list[str]:
        """The start of one title with the end of another. What no product fits well has scattered answers."""
        titles = [title.split() if " " in title else list(title) for title, _ in self.titles]
        others = random.Random(0).sample(titles, len(titles))
        return [" ".join(one[: len(one) // 2] + other[len(other) // 2 :]) for one, other in zip(titles, others)]

    @cached_property
    def words(self) -> list[str]:
        """Short queries: the ends of titles, where the noun is, and the names of categories or else of classes."""
        words = [last_word(title) for title, _ in self.titles]
        for entry in self.rows[0]:
            cells = entry.cells
            words += [cell_text(cells[name]) for name in label_columns(list(cells), {})[:1]]
        words = words or [known.name for known in self._model.description.classes]
        return evenly_spaced([word for word in dict.fromkeys(words) if any(map(str.isalpha, word))], _SAMPLED_TITLES)

    def encode(self, texts: Sequence[str]) -> Vectors:
        """The vectors of texts."""
        return self._model.encoder(Diagnostics()).embed_texts(texts)


def last_word(title: str) -> str:
    """Where a title's noun is likely to be. Chinese has no spaces, and most of its nouns end in two characters."""
    if chinese := re.findall(r"[\u4e00-\u9fff]{2,}", title):
        return chinese[-1][-2:]
    words = [word for word in title.split() if word.isalpha() and len(word) > 2]
    return words[-1] if words else ""


def exact_neighbours(
    table: IndexTable, queries: Vectors, count: int, among: Among
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """The best rows of each query and their scores, best first, from one pass over the vectors."""
    rows = np.empty((len(queries), 0), np.int64)
    scores = np.empty((len(queries), 0), np.float32)
    for numbers, vectors in table.all_vectors(among):
        rows = np.hstack([rows, np.broadcast_to(numbers, (len(queries), len(numbers)))])
        scores = np.hstack([scores, queries @ vectors.T])
        if scores.shape[1] > count:
            best = np.argpartition(-scores, count, axis=1)[:, :count]
            rows, scores = np.take_along_axis(rows, best, 1), np.take_along_axis(scores, best, 1)
    order = np.argsort(-scores, axis=1)
    return np.take_along_axis(rows, order, 1), np.take_along_axis(scores, order, 1)
