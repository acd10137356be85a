// Greedy operator ordering (Fegaras): the two inputs whose join is smallest are joined, until one
// is left. A left, semi, anti or mark join is a step that any input with its columns can take.
#include "engine/query/optimiser/conditions.hpp"
#include "engine/query/optimiser/passes.hpp"

namespace millrace::relational {
namespace {

bool is_reorderable(const node& at) {
  const auto* how = at.as<join>();
  if (how != nullptr) return how->is != join::form::full;
  return at.as<filter>() != nullptr && is_reorderable(at.inputs[0]);
}

class join_orderer {
public:
  join_orderer(const plan& within, estimator& sizes) : plan_{within}, sizes_{sizes} {}

  node order(node root) {
    collect(std::move(root));
    floor_ = sizes_.largest_table() <= small_table ? small_table : 0;
    for (auto& each : parts_) apply_filters(each);
    while (parts_.size() > 1 || !attachments_.empty()) {
      sizes_.inputs.services.context.interrupt();
      take(best_step());
    }
    return std::move(parts_.front().rows);
  }

private:
  struct part {
    node rows;
    column_set columns;
    double rows_read;
    bool searches;        // False only under a profile that would refuse to read it first.
    std::size_t written;  // Rises in the order of the query's text.
  };

  struct pending_condition {
    expr test;
    column_set reads;
  };

  struct attachment {
    join how;
    part right;
    column_set reads;  // Of its left input.
  };

  // Joins two parts, or else a part and an attachment.
  struct step {
    std::size_t first;
    std::size_t second;
    bool attaches;
  };

  part part_of(node rows) {
    auto columns = columns_given(plan_, rows);
    const auto read = sizes_.rows_read(rows);
    const bool searches = !sizes_.inputs.refuses_full_scan() || sizes_.searches(rows);
    return {std::move(rows), std::move(columns), read, searches,
            parts_.size() + attachments_.size()};
  }

  void add_conditions(const std::vector<expr>& tests) {
    for (const auto& test : tests) conditions_.push_back({test, columns_of(test)});
  }

  void collect(node at) {
    if (!is_reorderable(at)) {
      order_joins(plan_, at, sizes_);
      return parts_.push_back(part_of(std::move(at)));
    }
    collect(std::move(at.inputs[0]));
    if (const auto* above = at.as<filter>()) return add_conditions(above->conditions);
    auto& how = *at.as<join>();
    if (how.is == join::form::inner) {
      collect(std::move(at.inputs[1]));
      return add_conditions(how.conditions);
    }
    order_joins(plan_, at.inputs[1], sizes_);
    attachment added{std::move(how), part_of(std::move(at.inputs[1]))};
    for (const auto& test : added.how.conditions)
      for (const auto id : columns_of(test))
        if (!added.right.columns.contains(id)) added.reads.insert(id);
    attachments_.push_back(std::move(added));
  }

  std::vector<expr> take_conditions(const column_set& columns) {
    std::vector<expr> taken;
    std::erase_if(conditions_, [&](const pending_condition& each) {
      const bool is_ready = std::ranges::includes(columns, each.reads);
      if (is_ready) taken.push_back(each.test);
      return is_ready;
    });
    return taken;
  }

  void apply_filters(part& to) {
    auto tests = take_conditions(to.columns);
    if (tests.empty()) return;
    stack_filter(to.rows, std::move(tests));
    sizes_.estimate(to.rows);
  }

  // The conditions that read exactly two parts, by those parts.
  std::map<std::pair<std::size_t, std::size_t>, std::vector<expr>> links() const {
    std::map<std::pair<std::size_t, std::size_t>, std::vector<expr>> found;
    for (const auto& [test, reads] : conditions_) {
      std::set<std::size_t> owners;
      for (const auto id : reads)
        owners.insert(static_cast<std::size_t>(
            std::ranges::find_if(parts_,
                                 [&](const part& one) { return one.columns.contains(id); }) -
            parts_.begin()));
      if (owners.size() == 2 && *owners.rbegin() < parts_.size())
        found[{*owners.begin(), *owners.rbegin()}].push_back(test);
    }
    return found;
  }

  step best_step() const {
    std::optional<std::tuple<bool, double, std::size_t, std::size_t>> least;
    std::optional<step> best;
    const auto consider = [&](step next, join::form is, std::span<const expr> tests,
                              const part& other) {
      const auto& own = parts_[next.first];
      const bool has_key = std::ranges::any_of(
          tests, [&](const expr& test) { return sides_of(test, own.columns).has_value(); });
      const auto rows =
          has_key ? sizes_.join_rows(is, tests, own.columns, own.rows.rows, other.rows.rows)
                  : own.rows.rows * other.rows.rows;
      const std::tuple cost{!own.searches && !other.searches, std::max(rows, floor_), next.first,
                            other.written};
      if (least && cost >= *least) return;
      least = cost;
      best = next;
    };
    for (const auto& [pair, tests] : links())
      consider({pair.first, pair.second, false}, join::form::inner, tests, parts_[pair.second]);
    for (std::size_t i = 0; i < attachments_.size(); ++i)
      for (std::size_t p = 0; p < parts_.size(); ++p)
        if (const auto& [how, right, reads] = attachments_[i];
            std::ranges::includes(parts_[p].columns, reads))
          consider({p, i, true}, how.is, how.conditions, right);
    if (best) return *best;
    for (std::size_t a = 0; a < parts_.size(); ++a)
      for (auto b = a + 1; b < parts_.size(); ++b)
        consider({a, b, false}, join::form::inner, {}, parts_[b]);
    return *best;  // NOLINT(bugprone-unchecked-optional-access): a lone part has every column.
  }

  // The side that is held is read first, and its keys can then spare the other most of its reading.
  bool builds_first(const part& left, const part& right) const {
    constexpr double reads_per_row_held = 64;
    const auto weight = [](const part& side) {
      return side.rows.rows + side.rows_read / reads_per_row_held;
    };
    if (left.searches != right.searches) return left.searches;
    return weight(left) < weight(right) && right.rows.rows > floor_;
  }

  void take(step next) {
    auto& left = parts_[next.first];
    auto right = std::move(next.attaches ? attachments_[next.second].right : parts_[next.second]);
    auto how = next.attaches ? std::move(attachments_[next.second].how) : join{};
    if (how.gives_pairs()) left.columns.insert(right.columns.begin(), right.columns.end());
    if (how.mark) left.columns.insert(*how.mark);
    if (!next.attaches) how.conditions = take_conditions(left.columns);
    how.builds_left = builds_first(left, right);
    left.rows = joined(std::move(how), std::move(left.rows), std::move(right.rows));
    left.rows_read += right.rows_read;
    left.searches |= right.searches;
    sizes_.estimate(left.rows);
    apply_filters(left);
    if (next.attaches)
      attachments_.erase(attachments_.begin() + static_cast<std::ptrdiff_t>(next.second));
    else
      parts_.erase(parts_.begin() + static_cast<std::ptrdiff_t>(next.second));
  }

  const plan& plan_;
  estimator& sizes_;
  std::vector<part> parts_;  // In the written order.
  std::vector<pending_condition> conditions_;
  std::vector<attachment> attachments_;
  double floor_ = 0;  // Sizes below this count as equal.
};

}  // namespace

void order_joins(const plan& within, node& root, estimator& sizes) {
  if (!sizes.is_needed()) return;
  if (is_reorderable(root)) {
    root = join_orderer{within, sizes}.order(std::move(root));
    return;
  }
  for (auto& input : root.inputs) order_joins(within, input, sizes);
  if (auto* how = root.as<join>()) how->builds_left = 2 * root.inputs[0].rows < root.inputs[1].rows;
  sizes.estimate(root);
}

}  // namespace millrace::relational
