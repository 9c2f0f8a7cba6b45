"""A shield built from confidence bounds. It is ours, and not in the paper."""

import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._core.pytrees import pytree
from jaxsurv.agents.planning import BoundedPlanner, PlannerState


@pytree
class Shield(BoundedPlanner):
    r"""Admits a certified action if, wherever it may lead, certified actions can go on from there.

    With LoBiSaRL's threshold z and the GLM's lower bound l, the actions admitted when n steps
    follow are those in

    .. math:: A_n(s) = \{ a : \ell(s, a) \ge z, \; A_{n-1}(s') \ne \emptyset
        \text{ wherever } a \text{ may lead} \}

    It is ours. It knows no more than LoBiSaRL and has the same guarantee. But it reads the bound of
    each neighbour, where LoBiSaRL pays for the steepest possible slope.

    Args:
        delta: The accepted chance of an unsafe action in an episode, given that the bounds hold.
        failure_probability: The accepted chance that a bound fails at any time in the life.
        optimizer: An optax optimizer for the GLM; by default `js.safety.newton()`.
        iterations: The most steps in the fit that begins an episode. Other fits take one.

    >>> agent = js.agents.Shield()
    >>> runs = js.simulate(js.envs.HazardGrid(), agent, horizon=50)  # doctest: +SKIP
    """

    def patience(self, state: PlannerState) -> Array:
        geometry = state.knowledge.geometry
        own = jnp.minimum(super().patience(state), geometry.episode_length)
        own = self._for_all_actions(state, own).astype(jnp.float32)

        def look_further(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            ahead = carry[0].max(axis=0)[geometry.neighbours]
            worst = jnp.where(geometry.possible, ahead, jnp.inf).min(axis=1)
            patience = jnp.minimum(own, worst + 1)
            return patience, (patience.max(axis=0) != carry[0].max(axis=0)).any()

        return lax.while_loop(lambda carry: carry[1], look_further, (own, jnp.array(True)))[0]

    def explain(self, typical: dict[str, float]) -> str:
        if typical["first_bound"] < typical["threshold"]:
            return super().explain(typical)
        return (
            f"that is above the {typical['threshold']:.4g} needed, but every action may lead on to "
            "states whose bounds are not: give it a conservative action that stays put, or more "
            "initial samples"
        )
