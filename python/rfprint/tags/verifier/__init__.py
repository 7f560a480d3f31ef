"""Verdicts on tags, from a store of genuine ones alone."""

from dataclasses import dataclass, replace

import numpy as np

from rfprint.errors import InputError
from rfprint.tags.decode import why_no_epc
from rfprint.tags.evidence import (
    FEWEST_READS,
    LOWEST_SNR_DB,
    TRAITS,
    Evidence,
    Link,
    Placement,
    Sighting,
)
from rfprint.tags.store import Store, Tag
from rfprint.tags.verifier.population import (
    FEWEST_REVISITS,
    FEWEST_TAGS,
    REAL_CLOCK_SPREAD_PPM,
    SELF_SUFFICIENT_TAGS,
    Population,
    Scatter,
    Visits,
    tell_models_apart,
    visit_scatter,
)
from rfprint.tags.verifier.scoring import Comparison, honoured_level, same_chip, tail_probability
from rfprint.verdict import COUNTERFEIT, GENUINE, INCONCLUSIVE, UNKNOWN, Verdict

FEWEST_PLACEMENTS = 2
WRONGFUL_ACCUSATION = 1e-3  # how often a genuine tag may be called counterfeit
# Clusters can hide two like models, and a small one must borrow the others' spread.
CLUSTER_MARGIN, BORROWED_MARGIN = 0.5, 0.2
MOST_TAGS_PER_EPC = 500
CROWDED = "another tag answers at the same time; present one tag alone"
UNMEASURED = (
    "its replies are too noisy, or come before any Query; record longer, at a better position"
)


@dataclass(frozen=True)
class Model:
    population: Population
    narrower: Population | None  # its clones', if it may be a mixture of models
    level: float  # the clone probability that honours the false-accept rate


class Catalogue:
    """The models of tag among those enrolled under one product name, on one link."""

    def __init__(self, visits: Visits, false_accept: float, one_product: bool) -> None:
        self._visits, self._false_accept, self._one_product = visits, false_accept, one_product
        self.visit = Scatter.fit(visits.mean, visits.variance, visits.tag)
        self._labels = tell_models_apart(*self.visit.pool(visits))
        self.models = [self._fit(label) for label in range(self._labels.max() + 1)]

    def _fit(self, label: int) -> Model:
        visits, visit, labels = self._visits, self.visit, self._labels
        own = visits.of_tags(labels == label)
        if own.tags >= SELF_SUFFICIENT_TAGS:
            visits, labels, label = own, np.zeros(own.tags, int), 0
            if own.revisits >= 2 * SELF_SUFFICIENT_TAGS:
                visit = Scatter.fit(own.mean, own.variance, own.tag)
        population = Population.fit(visits, visit, labels, label)
        # A few tags of different models look like one wide model, whose clones would seem rare.
        clock_ppm = np.sqrt(population.between.diagonal()[TRAITS.index("clock_ppm")])
        mixed = (
            not self._one_product
            and population.freedom < 19
            and clock_ppm > 2 * REAL_CLOCK_SPREAD_PPM
        )
        chips = (
            population.as_if_mixed(visit.variance + np.median(visits.variance, axis=0))
            if mixed
            else population
        )
        level = honoured_level(chips, visits, self._false_accept)
        margin = BORROWED_MARGIN if labels.any() else CLUSTER_MARGIN if self._labels.any() else 1
        return Model(population, chips if mixed else None, level * margin)

    def nearest(self, mean: np.ndarray, variance: np.ndarray) -> tuple[Model, float]:
        """The model that these traits fit best, and how often a tag of it lies further out."""

        def fit(model: Model) -> float:
            population = model.population
            spread = population.between * (
                1 + 1 / population.freedom
            ) + population.visit.covariance(variance)
            return tail_probability(mean - population.centre, spread, population.freedom)

        return max(((model, fit(model)) for model in self.models), key=lambda pair: pair[1])


def population_shortfall(visits: Visits) -> str | None:
    """What must be enrolled before any of these tags can be judged."""
    if visits.tags < FEWEST_TAGS:
        return (
            f"the store has {visits.tags} of the {FEWEST_TAGS} tags of this product "
            "needed to learn "
            "how chips differ; enrol more (20 or more are best)"
        )
    if visits.revisits < FEWEST_REVISITS:
        return (
            "too few tags were placed more than once to learn how visits differ; "
            "enrol more placements"
        )
    return None


def placement_shortfall(placement: Placement | None) -> str | None:
    if placement is None or placement.reads < FEWEST_READS:
        return (
            f"{placement.reads if placement else 0} of the {FEWEST_READS} clean reads "
            "needed; record for longer"
        )
    if placement.snr_db < LOWEST_SNR_DB:
        return (
            f"the reads are too noisy ({placement.snr_db:.0f} dB); move the tag or raise the power"
        )
    return None


def _accusation(visit: Scatter, own: Visits, placement: Placement) -> str | None:
    probability, difference, variance = same_chip(visit, own, placement)
    if probability >= WRONGFUL_ACCUSATION:
        return None
    worst = np.argmax(difference**2 / variance)
    return (
        f"it differs from the enrolled chip, most of all in {TRAITS[worst]} "
        f"({difference[worst]:+.4g})"
    )


class Verifier:
    """`name` claims one enrolled tag. `product` asks only whether a tag is of that product line."""

    def __init__(
        self,
        store: Store,
        false_accept: float = 0.01,
        name: str | None = None,
        product: str | None = None,
    ) -> None:
        if not 1e-6 <= false_accept <= 0.5:
            raise InputError(
                "the false-accept rate is a fraction from 1e-6 to 0.5, such as 0.01, "
                f"not {false_accept:g}"
            )
        if name is not None and not store.tags(name=name):
            raise InputError(f"no tag named {name!r} is enrolled")
        if product is not None and not store.tags(product=product):
            raise InputError(f"no tag of the product {product!r} is enrolled")
        self._store, self._false_accept, self._name, self._product = (
            store,
            false_accept,
            name,
            product,
        )
        self._catalogues: dict[tuple[int, str], Catalogue | str] = {}
        self._revision = store.revision()

    def prepare(self, epc: str, link: Link) -> None:
        """Does the slow part ahead of a verdict on this EPC."""
        if (link_id := self._store.link_id(link)) is not None:
            for product in {tag.product for tag in self._candidates(epc)}:
                self._catalogue(link_id, product)

    def judge(self, evidence: Evidence, no_tag: str | None = None) -> list[Verdict]:
        """A verdict for each EPC, or one that says why there is none."""
        verdicts = [self._judge_sighting(sighting, evidence) for sighting in evidence.sightings()]
        for epc in evidence.unmeasured_epcs():
            known = self._product is not None or self._candidates(epc)
            verdicts.append(
                (Verdict(INCONCLUSIVE, UNMEASURED) if known else self._unknown()).about(epc=epc)
            )
        reason = f"no tag was read ({no_tag or why_no_epc(evidence.failures)})"
        return verdicts or [Verdict(INCONCLUSIVE, reason, details={"epc": None})]

    def _judge_sighting(self, sighting: Sighting, evidence: Evidence) -> Verdict:
        placement = sighting.placement()
        verdict = self.judge_placement(sighting.epc, sighting.link, placement)
        if verdict.verdict == UNKNOWN:
            pass
        elif (group := sighting.second_tag()) is not None:
            parts = [
                self.judge_placement(sighting.epc, sighting.link, sighting.placement(rows))
                for rows in (group, ~group)
            ]
            clone = next((part for part in parts if part.verdict == COUNTERFEIT), None)
            reason = "two tags answer with this EPC; present them one at a time"
            verdict = (
                Verdict(COUNTERFEIT, reason, clone.score)
                if clone
                else Verdict(INCONCLUSIVE, reason)
            )
        elif evidence.is_crowded(sighting) and verdict.verdict != COUNTERFEIT:
            verdict = Verdict(INCONCLUSIVE, CROWDED)
        measured = (
            {"reads": placement.reads, "snr_db": round(placement.snr_db, 1)} if placement else {}
        )
        return verdict.about(epc=sighting.epc, **measured)

    def judge_placement(self, epc: str, link: Link, placement: Placement | None) -> Verdict:
        tags = self._candidates(epc)
        if not tags and self._product is None:
            return self._unknown()
        if len(tags) > MOST_TAGS_PER_EPC:
            return Verdict(
                INCONCLUSIVE, f"{len(tags)} enrolled tags share this EPC; say which with --name"
            )
        link_id = self._store.link_id(link) or 0
        if self._product is not None:
            return self._judge_product(self._product, link, link_id, placement)
        # A clone gets a try at each tag with its EPC, so they share the false-accept rate.
        verdicts = [
            self._judge_tag(tag, link, link_id, placement, len(tags)).about(name=tag.name)
            for tag in tags
        ]
        order = {GENUINE: 2, INCONCLUSIVE: 1, COUNTERFEIT: 0}
        return max(
            verdicts, key=lambda v: (order[v.verdict], -np.inf if v.score is None else v.score)
        )

    def _candidates(self, epc: str) -> list[Tag]:
        return self._store.tags(epc=epc, **({} if self._name is None else {"name": self._name}))

    def _unknown(self) -> Verdict:
        return Verdict(
            UNKNOWN, "this EPC is not enrolled" + (f" as {self._name!r}" if self._name else "")
        )

    def _catalogue(self, link: int, product: str) -> Catalogue | str:
        if (revision := self._store.revision()) != self._revision:
            self._catalogues, self._revision = {}, revision
        if (link, product) not in self._catalogues:
            visits = self._store.population(link, product)
            self._catalogues[link, product] = population_shortfall(visits) or Catalogue(
                visits, self._false_accept, bool(product)
            )
        return self._catalogues[link, product]

    def _judge_tag(
        self, tag: Tag, link: Link, link_id: int, placement: Placement | None, rivals: int
    ) -> Verdict:
        own = self._store.visits_of(tag, link_id)
        if not len(own.tag):
            enrolled = {row["link"] for row in self._store.placements(tag)}
            if str(self._store.links().get(link_id)) not in enrolled:
                return Verdict(
                    INCONCLUSIVE,
                    (
                        f"it was enrolled with {' and '.join(sorted(enrolled))}, not {link}; "
                        "use those settings"
                    ),
                )
        if len(own.tag) < FEWEST_PLACEMENTS:
            return Verdict(
                INCONCLUSIVE,
                (
                    f"it has {len(own.tag)} of the {FEWEST_PLACEMENTS} good placements "
                    "needed; enrol it again, placed afresh"
                ),
            )
        if thin := placement_shortfall(placement):
            return Verdict(INCONCLUSIVE, thin)
        assert placement is not None
        catalogue = self._catalogue(link_id, tag.product)
        if isinstance(catalogue, str):
            # Too few tags to pass one may still have enough revisits to refuse one.
            visit = visit_scatter(self._store.population(link_id, tag.product))
            accusation = _accusation(visit, own, placement) if visit else None
            return (
                Verdict(COUNTERFEIT, accusation) if accusation else Verdict(INCONCLUSIVE, catalogue)
            )

        model, typicality = catalogue.nearest(*(part[0] for part in catalogue.visit.pool(own)))
        visit = model.population.visit
        enrolled_mean, enrolled_variance = (part[0] for part in visit.pool(own))
        variance = visit.variance + placement.variance
        clones = model.population
        if model.narrower:  # then the tag itself is the best guess at its model's centre
            clones = replace(model.narrower, centre=enrolled_mean)
        comparison = Comparison(clones, enrolled_variance, variance)
        score = float(comparison.score(enrolled_mean, placement.mean))
        chance = float(comparison.clone_probability(np.array(score)))
        details = {"clone_probability": float(f"{chance:.3g}")}

        if accusation := _accusation(visit, own, placement):
            return Verdict(COUNTERFEIT, accusation, score, details)
        if typicality < 1e-5:
            reason = "no other enrolled tag is of its model, so its clones are unknown; enrol some"
        elif chance <= model.level / rivals:
            return Verdict(
                GENUINE,
                "it matches the enrolled chip, as few others of its model would",
                score,
                details,
            )
        elif model.narrower:
            reason = (
                "the few enrolled tags seem to be of different models; enrol more, or name "
                "each one's --product"
            )
        elif comparison.pass_rate(model.level / rivals) > 0.8:
            reason = (
                "it is close to the enrolled chip, but not close enough; place it "
                "afresh and try again"
            )
        elif np.median(placement.variance / (visit.variance + np.median(own.variance, axis=0))) > 1:
            reason = (
                "the reads are too few or too noisy to tell like chips apart; record "
                "longer, at a better position"
            )
        else:
            reason = (
                "the enrolment cannot tell like chips apart at this false-accept rate; "
                "enrol more tags and placements"
            )
        return Verdict(INCONCLUSIVE, reason, score, details)

    def _judge_product(
        self, product: str, link: Link, link_id: int, placement: Placement | None
    ) -> Verdict:
        catalogue = placement_shortfall(placement) or self._catalogue(link_id, product)
        if isinstance(catalogue, str):
            return Verdict(INCONCLUSIVE, f"{catalogue} ({link})", details={"product": product})
        assert placement is not None
        model, fit = catalogue.nearest(
            placement.mean, catalogue.visit.variance + placement.variance
        )
        if fit < WRONGFUL_ACCUSATION:
            verdict, reason = COUNTERFEIT, "its chip is unlike those of the product line"
        elif model.population.freedom + 1 < SELF_SUFFICIENT_TAGS:
            verdict, reason = (
                INCONCLUSIVE,
                f"a product line needs {SELF_SUFFICIENT_TAGS} enrolled tags; enrol more",
            )
        elif (
            np.median(
                placement.variance
                / (model.population.between.diagonal() + catalogue.visit.variance)
            )
            > 0.5
        ):
            verdict, reason = (
                INCONCLUSIVE,
                "the reads are too noisy to tell models apart; move the tag",
            )
        elif fit < 0.01:
            verdict, reason = (
                INCONCLUSIVE,
                "it lies at the edge of the product line; place it afresh and try again",
            )
        else:
            verdict, reason = (
                GENUINE,
                "its chip is of the product line's type; which chip it is was not checked",
            )
        return Verdict(verdict, reason, float(np.log(max(fit, 1e-300))), {"product": product})
