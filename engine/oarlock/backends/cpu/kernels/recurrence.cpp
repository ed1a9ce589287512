// The loop over time of a recurrent layer. A task takes a few sequences through all of their steps, so threads never
// meet between steps, and each step's product reads the weights once for those sequences.

#include "gemm.h"
#include "strided.h"

namespace oarlock::OARLOCK_ISA {
namespace {

constexpr int64_t kMaxSequences = 8;

INLINE Vec apply(int64_t activation, Vec x) {
  return activation == kSigmoid ? sigmoid(x) : activation == kTanh ? tanh(x) : activation == kRelu ? max(Vec{}, x) : x;
}

// sums[rows, columns] = state[rows, width] * weights. Returns the end of those weights.
const float* project(const float* state, int64_t rows, int64_t width, const float* weights, int64_t columns,
                     float* sums, int64_t stride) {
  const Panels panels(columns, width);
  for (int64_t panel = 0; panel < panels.count; ++panel) {
    multiply({.a = state,
              .a_stride = width,
              .panel = weights + panels.first_column(panel) * width,
              .paired = panels.paired(panel),
              .rows = rows,
              .depth = width,
              .columns = panels.columns_in(panel)},
             Sink(sums + panels.first_column(panel), stride));
  }
  return weights + panels.padded_columns() * width;
}

// One sequence at one step: the input's and the state's shares of the gates, and the state.
struct Step {
  const float* given;
  float *own, *hidden, *cell;
};

// An EarlyResetGru has no cell, and uses that room for its state after the reset.
void reset_early(const RecurrenceArguments& layer, Step step) {
  for_vectors(layer.width, [&](int64_t i, Lanes lanes) {
    const Vec sum = load(step.given + layer.width + i, lanes) + load(step.own + layer.width + i, lanes);
    store(step.cell + i, apply(layer.gate_activation, sum) * load(step.hidden + i, lanes), lanes);
  });
}

void update(const RecurrenceArguments& layer, Step step) {
  for_vectors(layer.width, [&](int64_t i, Lanes lanes) {
    const auto part = [&](const float* values, int index) {
      return values ? load(values + index * layer.width + i, lanes) : Vec{};
    };
    const auto sum = [&](int index) { return part(step.given, index) + part(step.own, index); };
    const auto gate = [&](Vec x) { return apply(layer.gate_activation, x); };
    Vec hidden = part(step.hidden, 0);
    if (layer.cell == kSimpleRnn) {
      hidden = apply(layer.activation, sum(0));
    } else if (layer.cell == kLstm) {
      Vec cell = part(step.cell, 0);
      const auto peeping = [&](int index, int peephole) {
        return gate(layer.vectors ? fma(part(layer.vectors, peephole), cell, sum(index)) : sum(index));
      };
      cell = peeping(1, 1) * cell + peeping(0, 0) * apply(layer.candidate_activation, sum(2));
      hidden = peeping(3, 2) * apply(layer.cell_activation, cell);
      store(step.cell + i, cell, lanes);
    } else if (layer.cell == kGru) {
      const Vec candidate = tanh(fma(sigmoid(sum(0)), part(step.own, 2) + part(layer.vectors, 0), part(step.given, 2)));
      hidden = fma(sigmoid(sum(1)), hidden - candidate, candidate);
    } else {
      const Vec candidate = apply(layer.candidate_activation, sum(2));
      const Vec start = layer.update_keeps ? candidate : hidden, goal = layer.update_keeps ? hidden : candidate;
      hidden = fma(gate(sum(0)), goal - start, start);
    }
    store(step.hidden + i, hidden, lanes);
  });
}

void run_sequences(const RecurrenceArguments& layer, int64_t first, int64_t count, float* workspace) {
  const int64_t width = layer.width, states = layer.cell == kLstm ? 2 : 1;
  const int64_t columns = width * (layer.cell == kSimpleRnn ? 1 : layer.cell == kLstm ? 4 : 3);
  float* const state[2] = {workspace, workspace + count * width};
  float* const sums = workspace + 2 * count * width;
  const auto length_of = [&](int64_t s) { return layer.starts[first + s + 1] - layer.starts[first + s]; };
  const auto row_of = [&](int64_t s, int64_t time) {
    return layer.ragged ? layer.starts[first + s] + time : time * layer.count + first + s;
  };
  for (int k = 0; k < states; ++k) copy_floats(state[k], layer.initial[k] + first * width, count * width);

  for (int64_t time = 0, running = count;; ++time) {
    while (running > 0 && length_of(running - 1) <= time) --running;
    if (running == 0) break;
    const auto each_running = [&](auto body) {
      for (int64_t s = 0; s < running; ++s) {
        if (time >= length_of(s)) continue;
        const int64_t row = row_of(s, layer.reverse ? length_of(s) - 1 - time : time);
        body(Step{layer.gates + row * columns, sums + s * columns, state[0] + s * width, state[1] + s * width}, row);
      }
    };
    const bool resets_early = layer.cell == kEarlyResetGru;
    const float* rest =
        project(state[0], running, width, layer.weights, resets_early ? 2 * width : columns, sums, columns);
    if (resets_early) {
      each_running([&](Step step, int64_t) { reset_early(layer, step); });
      project(state[1], running, width, rest, width, sums + 2 * width, columns);
    }
    each_running([&](Step step, int64_t row) {
      update(layer, step);
      for (int k = 0; k < states; ++k) copy_floats(layer.history[k] + row * width, k ? step.cell : step.hidden, width);
    });
  }

  for (int k = 0; k < states; ++k) {
    copy_floats(layer.final[k] + first * width, state[k], count * width);
    for (int64_t s = 0; s < count && !layer.ragged; ++s) {
      for (int64_t time = length_of(s); time < layer.rows / layer.count; ++time) {
        fill_floats(layer.history[k] + row_of(s, time) * width, 0.f, width);
      }
    }
  }
}

}  // namespace

void recurrence(const RecurrenceArguments& layer, Team& team) {
  layer.starts[0] = 0;
  for (int64_t s = 0; s < layer.count; ++s) {
    const int64_t length = integer_at(layer.lengths, layer.length_type, s);
    const int64_t most = layer.ragged ? layer.rows - layer.starts[s] : layer.rows / layer.count;
    if (length < 0 || length > most) return team.refuse(kBadLength);
    layer.starts[s + 1] = layer.starts[s] + length;
  }
  if (layer.ragged && layer.starts[layer.count] != layer.rows) return team.refuse(kBadLength);

  const int64_t together = std::clamp<int64_t>(divide_up(layer.count, team.size()), 1, kMaxSequences);
  team.share(divide_up(layer.count, together), [&](Tasks& tasks) {
    for (int64_t task; tasks.next(task);) {
      run_sequences(layer, task * together, std::min(together, layer.count - task * together), tasks.workspace);
    }
  });
}

EXPORT_KERNEL(recurrence, RecurrenceArguments)

}  // namespace oarlock::OARLOCK_ISA
