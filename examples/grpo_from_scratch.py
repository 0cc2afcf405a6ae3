"""All of GRPO in one file, with nothing but torch. It runs in seconds on a CPU.

    python examples/grpo_from_scratch.py

A small recurrent network learns to reverse three digits, from a reward alone. It is never shown a
right answer.

Departures from the paper (Shao et al., 2024): the policy starts from random weights, the
reference is never renewed, and the reward is a rule instead of a learned model.

Shapes: B prompts of P tokens, G responses to each, N = B * G responses of L tokens, V symbols.
"""

import copy

import torch
from torch import Tensor, nn

DIGITS, EOS = 4, 4  # the tokens 0 to 3 are digits, and 4 ends a response
PROMPT_LENGTH, MAX_LENGTH = 3, 5

STEPS = 300
PROMPTS = 16  # B
GROUP_SIZE = 8  # G
UPDATES = 2  # from each batch; at the first, every ratio is 1
LEARNING_RATE = 3e-3
CLIP_EPS = 0.2
BETA = 0.04


# The task


def make_prompts(count: int) -> Tensor:
    """Random digits, [B, P]."""
    return torch.randint(DIGITS, (count, PROMPT_LENGTH))


def reward(prompts: Tensor, tokens: Tensor) -> Tensor:
    """The share of the reversed prompt, and of the EOS after it, that is in place: [N]."""
    target = nn.functional.pad(prompts.flip(1), (0, 1), value=EOS)
    return (tokens[:, : target.shape[1]] == target).float().mean(1)


# The policy


class Policy(nn.Module):
    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.embed = nn.Embedding(DIGITS + 1, width)
        self.gru = nn.GRU(width, width, batch_first=True)
        self.head = nn.Linear(width, DIGITS + 1)

    def forward(self, text: Tensor) -> Tensor:
        """text [N, T] -> logits [N, T, V]. Those at position t are for the token at t + 1."""
        return self.head(self.gru(self.embed(text))[0])


@torch.no_grad()
def sample(policy: Policy, prompts: Tensor) -> tuple[Tensor, Tensor]:
    """One response to each of prompts [N, P]: its tokens, padded with EOS, and its mask [N, L]."""
    uniforms = torch.rand(len(prompts), MAX_LENGTH)
    text, ended = prompts, torch.zeros(len(prompts), dtype=torch.bool)
    valid = []
    for t in range(MAX_LENGTH):
        edges = policy(text)[:, -1].softmax(-1).cumsum(-1)
        token = (edges[:, :-1] <= uniforms[:, t, None]).sum(-1)  # inverse transform sampling
        token = token.masked_fill(ended, EOS)
        valid.append(~ended)  # the first EOS is a choice of the policy, so it counts
        ended = token == EOS
        text = torch.cat([text, token[:, None]], 1)
    return text[:, PROMPT_LENGTH:], torch.stack(valid, 1)


def log_probabilities(policy: Policy, prompts: Tensor, tokens: Tensor) -> Tensor:
    """What `policy` gives each token of the responses, [N, L]."""
    logits = policy(torch.cat([prompts, tokens], 1))[:, PROMPT_LENGTH - 1 : -1]
    return logits.log_softmax(-1).gather(-1, tokens[..., None]).squeeze(-1)


# GRPO


def group_advantages(rewards: Tensor) -> Tensor:
    """How much better each response did than the others to its prompt: [N] -> [N]."""
    groups = rewards.view(-1, GROUP_SIZE)
    centred = groups - groups.mean(1, keepdim=True)
    return (centred / (groups.std(1, keepdim=True) + 1e-4)).flatten()


def grpo_loss(
    logp: Tensor, old_logp: Tensor, ref_logp: Tensor, advantages: Tensor, mask: Tensor
) -> Tensor:
    """Log-probabilities and mask [N, L], advantages [N] -> the scalar to minimise."""
    ratio, advantages = torch.exp(logp - old_logp), advantages[:, None]
    clipped = ratio.clamp(1 - CLIP_EPS, 1 + CLIP_EPS)
    surrogate = torch.minimum(ratio * advantages, clipped * advantages)

    d = ref_logp - logp
    kl = torch.expm1(d) - d  # the k3 estimate of KL(policy ‖ reference)

    terms = torch.where(mask, surrogate - BETA * kl, 0.0)
    return -(terms.sum(1) / mask.sum(1)).mean()  # over a response's tokens, then over responses


def train(policy: Policy, steps: int = STEPS) -> list[float]:
    """Train `policy` in place, and return each step's mean reward."""
    reference = copy.deepcopy(policy)
    optimizer = torch.optim.Adam(policy.parameters(), lr=LEARNING_RATE)
    history = []
    for _ in range(steps):
        # 1. Sample a group for each prompt. A prompt's responses are adjacent.
        prompts = make_prompts(PROMPTS).repeat_interleave(GROUP_SIZE, 0)
        tokens, mask = sample(policy, prompts)

        # 2. Compare each response with its own group.
        rewards = reward(prompts, tokens)
        advantages = group_advantages(rewards)

        # 3. Score the responses under the policy that sampled them, and under the reference.
        with torch.no_grad():
            old_logp = log_probabilities(policy, prompts, tokens)
            ref_logp = log_probabilities(reference, prompts, tokens)

        # 4. Make better responses likelier, without moving far from either.
        for _ in range(UPDATES):
            logp = log_probabilities(policy, prompts, tokens)
            loss = grpo_loss(logp, old_logp, ref_logp, advantages, mask)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        history.append(rewards.mean().item())
    return history


def main() -> None:
    torch.manual_seed(0)
    policy = Policy()
    history = train(policy)
    for step in [*range(0, STEPS, 50), STEPS - 1]:
        print(f"step {step + 1:3}: mean reward {history[step]:.2f}")
    prompts = make_prompts(4)
    for prompt, tokens, mask in zip(prompts, *sample(policy, prompts), strict=True):
        print(prompt.tolist(), "->", ["0123."[token] for token in tokens[mask]])


if __name__ == "__main__":
    main()
