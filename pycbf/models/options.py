"""The strategies, and the options that `tune` searches. Each strategy is a blend of the same signals."""

from typing import Literal, Self, get_args

from pydantic import Field as Option
from pydantic import model_validator

from pycbf.features.fields import Options

Strategy = Literal["content", "learned", "collaborative", "weighted", "switching", "combined", "popular"]
STRATEGIES: tuple[Strategy, ...] = get_args(Strategy)
SIGNALS = ("content", "learned", "links", "factors", "popular")


class Weight(Options):
    """A signal counts (new + (known - new) * the item's warmth) * the user's likes ** -power."""

    new: float = Option(default=0, ge=-1e6, le=1e6, description="The weight for an item without interactions.")
    known: float = Option(default=0, ge=-1e6, le=1e6, description="The weight for an item with plenty.")
    power: float = Option(default=0, ge=-2, le=2, description="How fast the weight falls as a user's likes grow.")

    def __bool__(self) -> bool:
        return bool(self.new or self.known)


class Blend(Options):
    min_likes: int = Option(default=0, ge=0, le=1_000_000, description="Applies to users with this many likes.")
    content: Weight = Option(default=Weight(), description="The cosine of the item and the mean profile.")
    learned: Weight = Option(default=Weight(), description="The user's own model of the item's features.")
    links: Weight = Option(default=Weight(), description="The links to the item from those in the history.")
    factors: Weight = Option(default=Weight(), description="The match of the item's and the history's factors.")
    popular: Weight = Option(default=Weight(), description="Popularity, predicted from content for a new item.")

    def weights(self) -> dict[str, Weight]:
        """The signals that count."""
        return {signal: weight for signal in SIGNALS if (weight := getattr(self, signal))}


class LinkShares(Options):
    regression: float = Option(default=1, ge=0, le=1e6, description="Links that best predict likes of an item.")
    walk: float = Option(default=0.3, ge=0, le=1e6, description="Links between items that share users.")
    sequence: float = Option(default=0.1, ge=0, le=1e6, description="Links between items met at about one time.")


class StrategyOptions(Options):
    strategy: Strategy = Option(default="content", description="How items are scored.")
    blend: tuple[Blend, ...] | None = Option(
        default=None, max_length=10, description="The weighted strategy; the last row that a user reaches applies."
    )
    switch_at: int = Option(
        default=5, ge=1, le=1_000_000, description="The likes at which switching turns collaborative."
    )
    known_at: int = Option(default=3, ge=1, le=1_000_000, description="The users at which an item's warmth is 1.")
    seen_weight: float = Option(
        default=0, ge=-1, le=1, description="What an interaction without weight counts for the trained signals."
    )
    learner: Literal["ridge", "logistic"] = Option(default="ridge", description="The model of each user.")
    regularization: float = Option(default=4, ge=0.01, le=1e6, description="How strongly a user's model is held back.")
    spread: float = Option(
        default=0.5, ge=0, le=1e6, description="How much a user's ridge learns from items linked to the history."
    )
    link_regularization: float = Option(
        default=4, ge=0.01, le=1e6, description="How strongly regression links are held back."
    )
    link_shares: LinkShares = Option(default=LinkShares(), description="How much each kind of link counts.")
    factors: int = Option(default=128, ge=1, le=256, description="The number of factors.")

    @model_validator(mode="after")
    def _every_user_has_one_row(self) -> Self:
        starts = [row.min_likes for row in self.blend or ()]
        if self.blend is not None and (starts[:1] != [0] or starts != sorted(set(starts))):
            raise ValueError(f"the min_likes of blend's rows must start at 0 and rise, got {starts}")
        return self

    def rows(self, strategy: Strategy | None = None) -> tuple[Blend, ...]:
        """The blend of a strategy, by default this one. It has no rows for `popular`, which scores nothing."""
        rows: dict[Strategy, tuple[Blend, ...]] = {
            "content": (_CONTENT,),
            "learned": (Blend(learned=Weight(new=3, known=3, power=0.5)),),
            "collaborative": (_COLLABORATIVE,),
            "weighted": self.blend or (_WEIGHTED,),
            "switching": (_CONTENT, _SWITCHED.model_copy(update={"min_likes": self.switch_at})),
            "combined": (_COMBINED,),
            "popular": (),
        }
        return rows[strategy or self.strategy]

    def needs_training(self) -> bool:
        return self.strategy not in ("content", "popular")


_CONTENT = Blend(content=Weight(new=1, known=1))
_LINKS = Weight(new=1, known=1, power=0.5)
_COLLABORATIVE = Blend(links=_LINKS, factors=Weight(known=0.5, power=0.5))
_SWITCHED = _COLLABORATIVE.model_copy(update={"content": Weight(new=0.2)})
_COMBINED = Blend(links=_LINKS, factors=Weight(new=2, known=0.5, power=0.5))
_WEIGHTED = Blend(
    content=Weight(new=0.1, known=0.1),
    learned=Weight(new=2, known=1, power=0.5),
    links=_LINKS,
    factors=Weight(new=1, known=0.5, power=0.5),
    popular=Weight(new=0.02, known=0.02),
)
