"""Control tasks as simulators. The first four have the dynamics and rewards of Gymnasium's."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from math import cos, pi, radians, sin
from typing import Any

import numpy as np

import neurodiverse as nd

Numbers = tuple[float, ...]
Outcome = tuple[Numbers, float, bool]

TEST_EPISODES = 100


@dataclass(frozen=True)
class Task:
    """A task is solved by a mean total reward of `goal` over `TEST_EPISODES` fresh episodes."""

    reset: Callable[..., Numbers]
    step: Callable[..., Outcome]
    observe: Callable[[Numbers], Numbers] | None
    actions: Any
    max_steps: int
    goal: float
    budget: int  # the environment steps that a search may take
    recurrent: bool = False

    @functools.cached_property
    def simulator(self) -> nd.Simulator:
        """The problem, which is compiled at its first use."""
        rules = {"actions": self.actions, "max_steps": self.max_steps, "target_reward": self.goal}
        return nd.Simulator(self.reset, self.step, self.observe, **rules)


def _clip(x: float, bound: float) -> float:
    return min(max(x, -bound), bound)


def _wrap(angle: float) -> float:
    return angle - 2 * pi * np.rint(angle / (2 * pi))


def _reset_cart_pole(rng: Any) -> Numbers:
    return _near_zero(rng, 0.05)


def _near_zero(rng: Any, reach: float) -> Numbers:
    x, y = rng.uniform(-reach, reach), rng.uniform(-reach, reach)
    return x, y, rng.uniform(-reach, reach), rng.uniform(-reach, reach)


def _step_cart_pole(state: Numbers, action: int) -> Outcome:
    x, speed, angle, spin = state
    mass, pole_mass, half_length, dt = 1.1, 0.1, 0.5, 0.02
    force, s, c = 10.0 if action == 1 else -10.0, sin(angle), cos(angle)
    push = (force + pole_mass * half_length * spin**2 * s) / mass
    turn = (9.8 * s - c * push) / (half_length * (4 / 3 - pole_mass * c**2 / mass))
    acceleration = push - pole_mass * half_length * turn * c / mass
    x, angle = x + dt * speed, angle + dt * spin
    has_fallen = abs(x) > 2.4 or abs(angle) > radians(12)
    return (x, speed + dt * acceleration, angle, spin + dt * turn), 1.0, has_fallen


def _reset_acrobot(rng: Any) -> Numbers:
    return _near_zero(rng, 0.1)


def _acrobot_rates(state: Numbers, torque: float) -> Numbers:
    """Sutton and Barto's equations, for links of unit mass, length and moment of inertia."""
    upper, lower, upper_spin, lower_spin = state
    s, c = sin(lower), cos(lower)
    d1, d2 = 3.5 + c, 1.25 + 0.5 * c
    phi2 = 4.9 * sin(upper + lower)
    phi1 = -0.5 * lower_spin**2 * s - lower_spin * upper_spin * s + 14.7 * sin(upper) + phi2
    turn = (torque + d2 / d1 * phi1 - 0.5 * upper_spin**2 * s - phi2) / (1.25 - d2**2 / d1)
    return upper_spin, lower_spin, -(d2 * turn + phi1) / d1, turn


def _moved_four(x: Numbers, rate: Numbers, dt: float) -> Numbers:
    return x[0] + dt * rate[0], x[1] + dt * rate[1], x[2] + dt * rate[2], x[3] + dt * rate[3]


def _runge_kutta(rates: Callable[..., Numbers], moved: Callable[..., Numbers]) -> Any:
    """Return the classic method of order four for some equations."""

    def integrate(state: Numbers, force: float, dt: float) -> Numbers:
        k1 = rates(state, force)
        k2 = rates(moved(state, k1, dt / 2), force)
        k3 = rates(moved(state, k2, dt / 2), force)
        k4 = rates(moved(state, k3, dt), force)
        return moved(state, moved(moved(moved(k1, k2, 2.0), k3, 2.0), k4, 1.0), dt / 6)

    return integrate


_integrate_acrobot = _runge_kutta(_acrobot_rates, _moved_four)


def _step_acrobot(state: Numbers, action: int) -> Outcome:
    upper, lower, upper_spin, lower_spin = _integrate_acrobot(state, action - 1.0, 0.2)
    upper, lower = _wrap(upper), _wrap(lower)
    is_up = -cos(upper) - cos(upper + lower) > 1
    state = upper, lower, _clip(upper_spin, 4 * pi), _clip(lower_spin, 9 * pi)
    return state, 0.0 if is_up else -1.0, is_up


def _observe_acrobot(state: Numbers) -> Numbers:
    upper, lower, upper_spin, lower_spin = state
    return cos(upper), sin(upper), cos(lower), sin(lower), upper_spin, lower_spin


def _reset_mountain_car(rng: Any) -> Numbers:
    return rng.uniform(-0.6, -0.4), 0.0


def _step_mountain_car(state: Numbers, force: float) -> Outcome:
    x, speed = state
    speed = _clip(speed + 0.0015 * force - 0.0025 * cos(3 * x), 0.07)
    x = min(max(x + speed, -1.2), 0.6)
    if x == -1.2 and speed < 0:
        speed = 0.0
    has_arrived = x >= 0.45 and speed >= 0
    return (x, speed), 100 * has_arrived - 0.1 * force**2, has_arrived


def _reset_pendulum(rng: Any) -> Numbers:
    return rng.uniform(-pi, pi), rng.uniform(-1, 1)


def _step_pendulum(state: Numbers, torque: float) -> Outcome:
    angle, spin = state
    cost = _wrap(angle) ** 2 + 0.1 * spin**2 + 0.001 * torque**2
    spin = _clip(spin + (15 * sin(angle) + 3 * torque) * 0.05, 8.0)
    return (angle + spin * 0.05, spin), -cost, False


def _observe_pendulum(state: Numbers) -> Numbers:
    angle, spin = state
    return cos(angle), sin(angle), spin


def _reset_swing_up(rng: Any) -> Numbers:
    return rng.normal(0, 0.2), rng.normal(0, 0.2), rng.normal(pi, 0.2), rng.normal(0, 0.2)


def _step_swing_up(state: Numbers, force: float) -> Outcome:
    """Move a cart and pole of half a kilogram each, as in estool. Upright at the centre earns 1."""
    x, speed, angle, spin = state
    mass, pole_mass, length, gravity, dt = 1.0, 0.5, 0.6, 9.82, 0.01
    push, s, c = 10 * force - 0.1 * speed, sin(angle), cos(angle)
    whirl, inertia = pole_mass * length * spin**2 * s, 4 * mass - 3 * pole_mass * c**2
    acceleration = (-2 * whirl + 3 * pole_mass * gravity * s * c + 4 * push) / inertia
    turn = (-3 * whirl * c + 6 * mass * gravity * s + 6 * push * c) / (length * inertia)
    x, angle = x + dt * speed, angle + dt * spin
    reward = (cos(angle) + 1) / 2 * cos(x / 2.4 * pi / 2)
    return (x, speed + dt * acceleration, angle, spin + dt * turn), reward, abs(x) > 2.4


def _observe_swing_up(state: Numbers) -> Numbers:
    x, speed, angle, spin = state
    return x, speed, cos(angle), sin(angle), spin


def _reset_double_pole(rng: Any) -> Numbers:
    return 0.0, 0.0, radians(rng.uniform(4, 5)), 0.0, 0.0, 0.0


def _pole(angle: float, spin: float, mass: float, half_length: float) -> Numbers:
    """Return a pole's effective force and mass on the cart, and what turns it on a cart at rest."""
    s, c = sin(angle), cos(angle)
    drag = 2e-6 * spin / (mass * half_length) - 9.8 * s
    force = mass * half_length * spin**2 * s + 0.75 * mass * c * drag
    return force, mass * (1 - 0.75 * c**2), drag


def _double_pole_rates(state: Numbers, force: float) -> Numbers:
    """Wieland's equations, for a cart of 1 kg on a smooth track with poles of 1 m and 0.1 m."""
    _, speed, long, long_spin, short, short_spin = state
    long_force, long_mass, long_drag = _pole(long, long_spin, 0.1, 0.5)
    short_force, short_mass, short_drag = _pole(short, short_spin, 0.01, 0.05)
    acceleration = (force + long_force + short_force) / (1 + long_mass + short_mass)
    long_turn = -0.75 / 0.5 * (acceleration * cos(long) + long_drag)
    short_turn = -0.75 / 0.05 * (acceleration * cos(short) + short_drag)
    return speed, acceleration, long_spin, long_turn, short_spin, short_turn


def _moved_six(x: Numbers, rate: Numbers, dt: float) -> Numbers:
    a, b, c, d = _moved_four(x, rate, dt)
    return a, b, c, d, x[4] + dt * rate[4], x[5] + dt * rate[5]


_integrate_double_pole = _runge_kutta(_double_pole_rates, _moved_six)


def _step_double_pole(state: Numbers, force: float) -> Outcome:
    state = _integrate_double_pole(state, 10 * force, 0.01)
    state = _integrate_double_pole(state, 10 * force, 0.01)
    x, _, long, _, short, _ = state
    return state, 1.0, abs(x) > 2.4 or max(abs(long), abs(short)) > radians(36)


def _observe_positions(state: Numbers) -> Numbers:
    return state[0], state[2], state[4]


def _reset_memory(rng: Any) -> Numbers:
    return 2 * rng.integers(2) - 1, 0, rng.integers(20, 41), rng.uniform(-1, 1)


def _step_memory(state: Numbers, action: int, rng: Any) -> Outcome:
    """Pay 1 or -1 for the answer to a question that comes 20 to 40 steps after its cue."""
    cue, time, delay, _ = state
    is_asked = time == delay
    return (cue, time + 1, delay, rng.uniform(-1, 1)), is_asked * cue * (2 * action - 1), is_asked


def _observe_memory(state: Numbers) -> Numbers:
    cue, time, delay, distraction = state
    return cue if time == 0 else 0.0, time == delay, distraction


_FORCE = (-1, 1)

TASKS = {
    "CartPole": Task(_reset_cart_pole, _step_cart_pole, None, 2, 500, 475, 1_000_000),
    "Acrobot": Task(_reset_acrobot, _step_acrobot, _observe_acrobot, 3, 500, -100, 2_000_000),
    "MountainCarContinuous": Task(
        _reset_mountain_car, _step_mountain_car, None, _FORCE, 999, 90, 5_000_000
    ),
    "Pendulum": Task(
        _reset_pendulum, _step_pendulum, _observe_pendulum, (-2, 2), 200, -200, 10_000_000
    ),
    "SwingUp": Task(
        _reset_swing_up, _step_swing_up, _observe_swing_up, _FORCE, 1000, 800, 30_000_000
    ),
    "DoublePole": Task(_reset_double_pole, _step_double_pole, None, _FORCE, 1000, 950, 5_000_000),
    "DoublePoleNoVelocities": Task(
        _reset_double_pole,
        _step_double_pole,
        _observe_positions,
        _FORCE,
        1000,
        950,
        5_000_000,
        recurrent=True,
    ),
    "Memory": Task(
        _reset_memory, _step_memory, _observe_memory, 2, 41, 0.95, 2_000_000, recurrent=True
    ),
}
