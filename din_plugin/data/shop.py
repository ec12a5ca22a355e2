"""A simulated shop whose users each have several interests, for demonstrations and tests."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

_DEPARTMENTS = {
    "Clothes": "coat, jumper, scarf, boots, jeans",
    "Kitchen": "kettle, frying pan, chef's knife, teapot, blender",
    "Camping": "tent, sleeping bag, stove, lantern, rucksack",
    "Baby": "pram, cot, rattle, bib, high chair",
    "Music": "guitar, keyboard, drum, violin, metronome",
    "Garden": "spade, hose, planter, rake, wheelbarrow",
    "Cycling": "helmet, saddle, bike pump, pannier, bike lock",
    "Pets": "dog lead, cat tree, fish tank, kennel, bird cage",
    "Computers": "laptop, monitor, mouse, router, webcam",
    "Art": "easel, sketchbook, brush set, canvas, palette",
    "Tools": "drill, hammer, saw, spanner, workbench",
    "Fitness": "yoga mat, dumbbell, treadmill, skipping rope, kettlebell",
    "Beauty": "lipstick, perfume, face cream, hair dryer, nail polish",
    "Games": "chess set, jigsaw, dartboard, card deck, dice set",
    "Photography": "camera, tripod, lens, flash, light meter",
    "Fishing": "rod, reel, landing net, tackle box, waders",
    "Sewing": "sewing machine, thimble, pincushion, shears, yarn",
    "Office": "desk, stapler, notebook, fountain pen, shredder",
    "Bedroom": "duvet, pillow, bedside lamp, mattress, wardrobe",
    "Swimming": "goggles, snorkel, swimsuit, flippers, wetsuit",
    "Baking": "cake tin, whisk, rolling pin, sieve, piping bag",
    "Motoring": "roof box, dash cam, jump leads, car jack, seat cover",
    "Jewellery": "ring, necklace, bracelet, brooch, earrings",
    "Travel": "suitcase, neck pillow, plug adapter, guidebook, luggage tag",
}
_STYLES = ("Classic", "Compact", "Deluxe", "Everyday", "Handmade")
_START = 1_704_067_200


class Shop(NamedTuple):
    """Three tables for `prepare`, and the planted `interests` as (user, category) rows."""

    events: pd.DataFrame
    items: pd.DataFrame
    users: pd.DataFrame
    interests: pd.DataFrame


def simulate_shop(users: int = 1500, interests: int = 4, seed: int = 0) -> Shop:
    """Each user buys from `interests` categories, and one time in ten from any.

    A pooled history blurs the interests together, while attention can pick out the one that a
    candidate belongs to. Ages and times carry no signal.

    >>> simulate_shop(users=10).interests.groupby("user").size().unique().tolist()
    [4]
    """
    # The legacy generator's stream is frozen, so every NumPy release simulates the same shop.
    rng = np.random.RandomState(seed)
    categories = np.array(list(_DEPARTMENTS))
    titles = [
        f"{s} {n}" for nouns in _DEPARTMENTS.values() for s in _STYLES for n in nouns.split(", ")
    ]
    shelf = len(titles) // len(categories)
    item_ids = np.array([f"i{number:03}" for number in range(len(titles))])
    user_ids = np.array([f"u{number:04}" for number in range(users)])

    liked = rng.rand(users, len(categories)).argsort(axis=1)[:, :interests]
    buyer = np.repeat(np.arange(users), rng.randint(12, 33, users))
    category = liked[buyer, rng.randint(interests, size=len(buyer))]
    stray = rng.rand(len(buyer)) < 0.1
    category[stray] = rng.randint(len(categories), size=stray.sum())
    appeal = 1 / np.arange(4, 4 + shelf)
    item = category * shelf + rng.choice(shelf, len(buyer), p=appeal / appeal.sum())
    time = _START + rng.randint(180 * 86_400, size=len(buyer))
    events = pd.DataFrame({"user": user_ids[buyer], "item": item_ids[item], "time": time})
    return Shop(
        events.drop_duplicates(["user", "item"], ignore_index=True),
        pd.DataFrame({"item": item_ids, "title": titles, "category": categories.repeat(shelf)}),
        pd.DataFrame({"user": user_ids, "age": rng.randint(18, 70, users)}),
        pd.DataFrame({"user": user_ids.repeat(interests), "category": categories[liked.ravel()]}),
    )
