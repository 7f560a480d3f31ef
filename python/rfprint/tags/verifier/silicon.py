# SPDX-License-Identifier: GPL-3.0-or-later
"""The `silicon` check against a store, and its part in a verdict."""

from dataclasses import replace

from rfprint.errors import InputError
from rfprint.tags.measurements.tid import chip_name, model_of, serial_end
from rfprint.tags.placement import Presentation
from rfprint.tags.store import Store, Tag
from rfprint.tags.verifier.profile import Profile, SiliconCheck
from rfprint.tags.verifier.wording import because
from rfprint.verdict import FAIL, INCONCLUSIVE, NOT_MADE, PASS, Verdict

_IMPORTED = "silicon_profiles"
# With these, it is not known that the TID and the probe's answers came live from one tag.
UNSOUND = {"replay", "two-tags", "crowded", "unsteady", "clone-beside"}


class Designs:
    """Each model's profile: learned from its enrolled tags, or else imported."""

    def __init__(self, store: Store) -> None:
        self._store, self._revision = store, -1
        self._profiles: dict[str, Profile | None] = {}

    def profile(self, model: str) -> Profile | None:
        if (revision := self._store.revision()) != self._revision or len(self._profiles) > 1000:
            self._revision, self._profiles = revision, {}
        if model not in self._profiles:
            learned = Profile.learn(model, self._store.signatures(model))
            self._profiles[model] = learned or self._imported().get(model)
        return self._profiles[model]

    def profiles(self) -> list[Profile]:
        models = sorted({*self._store.probed_models(), *self._imported()})
        return list(filter(None, map(self.profile, models)))

    def add(self, profiles: list[Profile]) -> None:
        with self._store.transaction():
            known = self._imported() | {profile.model: profile for profile in profiles}
            self._store.set_setting(_IMPORTED, [profile.record() for profile in known.values()])
            self._store.revise()

    def decides(self, tag: Tag) -> bool:
        """Whether its TID and its silicon can pass it by themselves."""
        model = model_of(tag.tid)
        return bool(model and serial_end(tag.tid) and self.profile(model))

    def check(self, seen: Presentation, tag: Tag | None = None) -> SiliconCheck:
        model = model_of(seen.tid)
        profile = self.profile(model) if model and seen.silicon else None
        if profile is None or seen.two_tags or seen.crowded:
            return SiliconCheck(NOT_MADE)
        found = profile.check(seen.silicon)
        # A genuine tag may be of another revision than most of its model.
        own = self._store.signature(tag) if tag and found.outcome != PASS else None
        if own and profile.check(own).outcome != PASS and profile.check(own).trait in own:
            return SiliconCheck(NOT_MADE)
        return found

    def _imported(self) -> dict[str, Profile]:
        try:
            profiles = map(Profile.from_record, self._store.setting(_IMPORTED) or [])
            return {profile.model: profile for profile in profiles}
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"an imported profile is no longer usable: {error}") from error


def joined(verdict: Verdict, seen: Presentation, tid: str, silicon: SiliconCheck) -> Verdict:
    """`verdict` is the chip check's. A pass needs it or both others, and nothing against."""
    reason = None
    if verdict.details["code"] in UNSOUND:
        pass
    elif silicon.outcome == FAIL:
        reason = because("other-silicon", model=chip_name(seen.tid), trait=silicon.trait)
    elif silicon.trait and (verdict.passed or verdict.verdict == INCONCLUSIVE):
        reason = because("silicon-unclear", trait=silicon.trait)
    elif tid == silicon.outcome == PASS and verdict.verdict == INCONCLUSIVE:
        reason = because("tid-and-silicon")
    if reason:
        verdict = replace(reason, score=verdict.score, details=verdict.details | reason.details)
    checks = verdict.details.get("checks", {}) | {"tid": tid, "silicon": silicon.outcome}
    return verdict.about(checks=checks)


def judge_design(designs: Designs, seen: Presentation) -> Verdict:
    """Is it really the chip that its TID names?"""
    if seen.two_tags or seen.crowded:
        return because("two-tags" if seen.two_tags else "crowded")
    if (model := model_of(seen.tid)) and not designs.profile(model):
        return because("no-profile", model=chip_name(seen.tid))
    found = designs.check(seen)
    unprobed = because("not-probed")
    verdict = (
        because("named-model", model=chip_name(seen.tid)) if found.outcome == PASS else unprobed
    )
    return joined(verdict, seen, NOT_MADE, found)
