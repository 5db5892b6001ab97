"""Draws pages with the layouts of real documents, and gives their lines in reading order."""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image, ImageDraw

from bench.drawing import Sample, as_photographed, font

FACES = ["sans", "serif", "helvetica", "times"]
VOCABULARY = re.findall(
    r"\w+",
    "the the the of of and and to to in a a is that for with as was on by from this which their "
    "river market winter council harbour garden journey measure several building between although "
    "water early small under again season village record morning careful station history without "
    "perhaps evening weather against country machine quietly brought follows number public simple "
    "question distance northern surface together pattern remained engineer ordinary important",
)
FIELDS = {
    "Name": ["Harbour Trading Company", "Northern Garden Supply"],
    "Street address": ["14 Station Road", "208 Old Market Square"],
    "Town or city": ["Winterbourne", "Upper Millbrook"],
    "Date of application": ["12 March 2021", "30 September 2019"],
    "Reference number": ["AB-20931-77", "ZK-10448-02"],
    "Reason for the request": ["Change of registered office", "Renewal of the permit"],
    "Preferred way of contact": ["By letter or telephone", "In person at the office"],
    "Amount enclosed": ["125.00", "1,480.50"],
    "Type of premises": ["Workshop and store", "Ground floor shop"],
}


@dataclass
class Column:
    """A stretch of the page that is filled from the top."""

    left: float
    right: float
    y: float


class Page:
    """A sheet with one face and size of type. Lines are read in the order of their drawing."""

    def __init__(self, chance: random.Random, width: int = 1240, height: int = 1500) -> None:
        self.chance = chance
        self.image = Image.new("RGB", (width, height), "white")
        self.draw = ImageDraw.Draw(self.image)
        self.face = chance.choice(FACES)
        self.size = chance.randint(18, 23)
        self.pitch = self.size * chance.uniform(1.2, 1.55)
        self.justified = chance.random() < 0.5
        self.indents = chance.random() < 0.5
        self.lines: list[str] = []
        self.body = Column(width * 0.08, width * 0.92, 130)

    def words(self, least: int, most: int) -> str:
        return " ".join(self.chance.choices(VOCABULARY, k=self.chance.randint(least, most)))

    def width_of(self, text: str) -> float:
        return font(self.face, self.size).getlength(text)

    def put(self, x: float, y: float, text: str, anchor: str = "la", scale: float = 1) -> None:
        self.draw.text((x, y), text, "black", font(self.face, round(self.size * scale)), anchor)
        self.lines.append(text)

    def put_justified(self, left: float, right: float, y: float, words: list[str]) -> None:
        gap = (right - left - sum(map(self.width_of, words))) / max(1, len(words) - 1)
        for word in words:
            self.draw.text((left, y), word, "black", font(self.face, self.size))
            left += self.width_of(word) + gap
        self.lines.append(" ".join(words))

    def paragraph(self, column: Column, bottom: float) -> None:
        sentences = [self.words(6, 16).capitalize() + "." for _ in range(self.chance.randint(1, 5))]
        waiting = " ".join(sentences).split()
        left = column.left + self.indents * self.size * 1.5
        while waiting and column.y + self.pitch <= bottom:
            line = [waiting.pop(0)]
            while waiting and self.width_of(" ".join([*line, waiting[0]])) <= column.right - left:
                line.append(waiting.pop(0))
            if self.justified and waiting:
                self.put_justified(left, column.right, column.y, line)
            else:
                self.put(left, column.y, " ".join(line))
            left = column.left
            column.y += self.pitch
        column.y += 0 if self.indents else self.pitch * 0.7

    def heading(self, column: Column, most_words: int) -> None:
        column.y += self.pitch * 0.6
        self.put(column.left, column.y, self.words(2, most_words).capitalize(), scale=1.35)
        column.y += self.pitch * 1.8

    def figure(self, column: Column) -> None:
        bottom = column.y + self.pitch * self.chance.randint(4, 7)
        self.draw.rectangle((column.left + 20, column.y + 10, column.right - 20, bottom), "#9ab")
        caption = f"Figure {self.chance.randint(1, 9)}: {self.words(2, 2)}"
        self.put((column.left + column.right) / 2, bottom + 12, caption, "ma", 0.9)
        column.y = bottom + self.pitch * 2.2

    def table(self, column: Column, rows: int) -> None:
        """A name, and then numbers that are set to the right."""
        span = column.right - column.left
        numbers = 3 if span > 600 else 1
        pitch = self.pitch * self.chance.uniform(1.1, 1.5)
        column.y += self.pitch * 0.6
        for _ in range(rows):
            self.put(column.left, column.y, self.words(1, numbers + 1).capitalize())
            for place in range(numbers, 0, -1):
                number = f"{self.chance.uniform(1, 10 ** self.chance.randint(1, 4)):.2f}"
                self.put(column.right - (place - 1) * span / 5, column.y, number, "ra")
            column.y += pitch
        column.y += self.pitch

    def columns(self, count: int, bottom: float, with_inserts: bool = False) -> None:
        gutter = self.size * self.chance.uniform(1.8, 3.5)
        stride = (self.body.right - self.body.left + gutter) / count
        for index in range(count):
            left = self.body.left + index * stride
            column = Column(left, left + stride - gutter, self.body.y)
            while column.y + self.pitch <= bottom:
                has_room = with_inserts and column.y + 12 * self.pitch < bottom
                insert = self.chance.randrange(6) if has_room else None
                if insert == 0:
                    self.figure(column)
                elif insert == 1:
                    self.table(column, 4)
                elif insert == 2:
                    self.heading(column, 2)
                self.paragraph(column, bottom)
        self.body.y = bottom + self.pitch * 0.6

    def running_line(self, y: float) -> None:
        """A header or a footer."""
        number = f"Page {self.chance.randint(10, 99)}"
        if self.chance.random() < 0.3:
            self.put(self.image.width / 2, y, number, "ma", 0.85)
            return
        self.put(self.body.left, y, self.words(2, 4).title(), scale=0.85)
        self.put(self.body.right, y, number, "ra", 0.85)

    def scanned(self, most_slant: float) -> Sample:
        """At a slant, and now and then in perspective, on its side or upside down."""
        slant = self.chance.uniform(-most_slant, most_slant)
        turn = self.chance.choice([0, 0, 0, 0, 0, 90, 180, 270])
        tilt = self.chance.choice([0, 0, 0.12]) / max(self.image.size)
        image = self.image.transform(
            self.image.size,
            Image.Transform.PERSPECTIVE,
            (1, 0, 0, 0, 1, 0, *(self.chance.uniform(-tilt, 0) for _ in range(2))),
            Image.Resampling.BICUBIC,
            fillcolor="white",
        )
        image = image.rotate(slant + turn, Image.Resampling.BICUBIC, True, fillcolor="white")
        return as_photographed(image, self.chance), self.lines


def paper(chance: random.Random) -> Sample:
    """Two or three columns with figures, captions and tables, between a header and a footer."""
    page = Page(chance)
    page.running_line(45)
    if chance.random() < 0.5:
        page.put(620, page.body.y, page.words(4, 6).title(), "ma", 1.6)
        page.body.y += page.pitch * 3
        page.paragraph(page.body, 400)
        page.body.y += page.pitch
    page.columns(chance.choice([2, 2, 3]), 1370, with_inserts=True)
    page.running_line(1425)
    return page.scanned(3)


def report(chance: random.Random) -> Sample:
    """Sections of one to three columns and tables, under headings that may be short."""
    page = Page(chance)
    while page.body.y < 1000:
        page.heading(page.body, 7)
        if count := chance.randrange(4):
            page.columns(count, page.body.y + page.pitch * chance.randint(5, 10))
        else:
            page.table(page.body, chance.randint(3, 6))
    page.running_line(1450)
    return page.scanned(4)


def form(chance: random.Random) -> Sample:
    """Labels beside their values, in one pair or two to a row."""
    page = Page(chance, 1400, 900)
    page.heading(page.body, 4)
    page.paragraph(page.body, 300)
    page.body.y += page.pitch
    pairs = chance.choice([1, 2])
    colon = chance.choice(["", ":"])
    pitch = page.pitch * chance.uniform(1.05, 1.7)
    page.size = min(page.size, 19) if pairs == 2 else page.size
    for index, label in enumerate(chance.sample(list(FIELDS), 8)):
        x, y = page.body.left + index % pairs * 620, page.body.y + index // pairs * pitch
        page.put(x, y, label + colon)
        page.put(x + (420 if pairs == 1 else 290), y, chance.choice(FIELDS[label]))
    return page.scanned(5)


def invoice(chance: random.Random) -> Sample:
    """Long descriptions, each beside a count of one digit and a price."""
    page = Page(chance, 1100, 900)
    page.heading(page.body, 3)
    for row in range(chance.randint(4, 14)):
        y = page.body.y + row * page.pitch * 1.25
        page.put(page.body.left, y, page.words(3, 5).capitalize())
        page.put(800, y, str(chance.randrange(10)))
        page.put(page.body.right, y, f"{chance.uniform(1, 999):.2f}", "ra")
    return page.scanned(5)


def till_roll(chance: random.Random) -> Sample:
    """Short words far from their prices, where only the rows show the slant."""
    page = Page(chance, 760, 760)
    for row in range(chance.randint(5, 16)):
        y = 70 + row * page.pitch * 1.15
        page.put(page.body.left, y, chance.choice(VOCABULARY[20:]).capitalize())
        page.put(page.body.right, y, f"{chance.uniform(1, 99):.2f}", "ra")
    return page.scanned(7)


def tight_crop(chance: random.Random) -> Sample:
    """A number, a word or a phrase, cut out with hardly any margin."""
    face = font(chance.choice(FACES), chance.choice([14, 18, 24, 32, 48, 72]))
    text = chance.choice(
        [str(chance.randrange(10, 99999)), chance.choice(VOCABULARY[20:]), chance.choice([*FIELDS])]
    )
    left, top, right, bottom = map(int, face.getbbox(text))
    margin = chance.randint(1, 6)
    image = Image.new("RGB", (right - left + 2 * margin, bottom - top + 2 * margin), "white")
    ImageDraw.Draw(image).text((margin - left, margin - top), text, "black", face)
    return image, [text]


LAYOUTS: dict[str, Callable[[random.Random], Sample]] = {
    "papers": paper,
    "reports": report,
    "forms": form,
    "invoices": invoice,
    "till rolls": till_roll,
    "tight crops": tight_crop,
}
