// libstdc++ keeps the links of its lists, trees and hash tables in its binary, where Zymase could not follow them.

#include <list>
#include <map>
#include <unordered_map>
#include <utility>

#define WEAK __attribute__((weak))

// Lists

using Link = std::__detail::_List_node_base;

static void join(Link* first, Link* second) { first->_M_next = second, second->_M_prev = first; }

WEAK void Link::_M_hook(Link* const position) noexcept { join(position->_M_prev, this), join(this, position); }
WEAK void Link::_M_unhook() noexcept { join(_M_prev, _M_next); }

WEAK void Link::_M_transfer(Link* const first, Link* const end) noexcept {
  if (this == end) return;
  Link *before = first->_M_prev, *last = end->_M_prev;
  join(_M_prev, first), join(last, this), join(before, end);
}

WEAK void Link::_M_reverse() noexcept {
  Link* link = this;
  do std::swap(link->_M_next, link->_M_prev);
  while ((link = link->_M_prev) != this);
}

WEAK void Link::swap(Link& a, Link& b) noexcept {
  auto take = [](Link& head, Link old, Link* old_head) {
    if (old._M_next == old_head) return join(&head, &head);
    join(&head, old._M_next), join(old._M_prev, &head);
  };
  Link old_a = a, old_b = b;
  take(a, old_b, &b), take(b, old_a, &a);
}

// Hash tables

using Policy = std::__detail::_Prime_rehash_policy;

WEAK std::size_t Policy::_M_next_bkt(std::size_t least) const {
  std::size_t count = least | 1;
  for (std::size_t factor = 3; factor * factor <= count; factor += 2)
    if (count % factor == 0) count += 2, factor = 1;
  _M_next_resize = least ? count * (double)_M_max_load_factor : 0;
  return count;
}

WEAK std::pair<bool, std::size_t> Policy::_M_need_rehash(std::size_t buckets, std::size_t size, std::size_t more) const {
  if (size + more <= buckets * (double)_M_max_load_factor && buckets > 1) return {false, 0};
  std::size_t needed = (size + more) / (double)_M_max_load_factor + 1;
  return {true, _M_next_bkt(needed > 2 * buckets ? needed : 2 * buckets)};
}

// Red-black trees. The header is red, has the root as its parent, and has the first and last nodes as its children.

using Node = std::_Rb_tree_node_base;

static Node*& child(Node* node, bool right) { return right ? node->_M_right : node->_M_left; }
static bool is_red(Node* node) { return node && node->_M_color == std::_S_red; }
static void paint(Node* node, bool red) { node->_M_color = red ? std::_S_red : std::_S_black; }

static Node* farthest(Node* node, bool right) {
  while (child(node, right)) node = child(node, right);
  return node;
}

static Node* neighbour(Node* node, bool right) {
  if (child(node, right)) return farthest(child(node, right), !right);
  Node* parent = node->_M_parent;
  while (node == child(parent, right)) node = parent, parent = node->_M_parent;
  return child(node, right) == parent ? node : parent;  // The climb may have passed the header.
}

static Node* previous(Node* node) {
  bool is_header = is_red(node) && node->_M_parent->_M_parent == node;
  return is_header ? node->_M_right : neighbour(node, false);
}

static void replace(Node& header, Node* old, Node* fresh) {
  Node* parent = old->_M_parent;
  (parent == &header ? header._M_parent : child(parent, parent->_M_right == old)) = fresh;
  if (fresh) fresh->_M_parent = parent;
}

static void adopt(Node* parent, bool right, Node* node) {
  child(parent, right) = node;
  if (node) node->_M_parent = parent;
}

// Moves a node down to one side.
static void rotate(Node& header, Node* node, bool right) {
  Node* rising = child(node, !right);
  replace(header, node, rising);
  adopt(node, !right, child(rising, right));
  adopt(rising, right, node);
}

// The paths through `node`, a child of `parent` that may be null, are one black node short.
static void restore_height(Node& header, Node* parent, Node* node) {
  for (; parent != &header && !is_red(node); node = parent, parent = node->_M_parent) {
    bool side = parent->_M_left != node;
    if (is_red(child(parent, !side))) paint(child(parent, !side), false), paint(parent, true), rotate(header, parent, side);
    Node* sibling = child(parent, !side);
    if (is_red(sibling->_M_left) || is_red(sibling->_M_right)) {
      if (!is_red(child(sibling, !side))) rotate(header, sibling, !side), sibling = sibling->_M_parent;
      paint(sibling, is_red(parent)), paint(parent, false), paint(child(sibling, !side), false);
      return rotate(header, parent, side);
    }
    paint(sibling, true);
  }
  if (node) paint(node, false);
}

namespace std {

WEAK Node* _Rb_tree_increment(Node* node) noexcept { return neighbour(node, true); }
WEAK Node* _Rb_tree_decrement(Node* node) noexcept { return previous(node); }
WEAK const Node* _Rb_tree_increment(const Node* node) noexcept { return neighbour((Node*)node, true); }
WEAK const Node* _Rb_tree_decrement(const Node* node) noexcept { return previous((Node*)node); }

WEAK void _Rb_tree_insert_and_rebalance(const bool left, Node* node, Node* parent, Node& header) noexcept {
  *node = {_S_red, parent, nullptr, nullptr};
  if (parent == &header) {
    header._M_parent = header._M_left = header._M_right = node;
  } else {
    child(parent, !left) = node;
    if (child(&header, !left) == parent) child(&header, !left) = node;
  }
  while (node != header._M_parent && is_red(parent = node->_M_parent)) {
    Node* top = parent->_M_parent;
    bool side = top->_M_right == parent;
    paint(top, true);
    if (!is_red(child(top, !side))) {
      if (node != child(parent, side)) rotate(header, parent, side), parent = node;
      paint(parent, false), rotate(header, top, !side);
      break;
    }
    paint(top->_M_left, false), paint(top->_M_right, false), node = top;
  }
  paint(header._M_parent, false);
}

WEAK Node* _Rb_tree_rebalance_for_erase(Node* const node, Node& header) noexcept {
  Node* heir = node->_M_left && node->_M_right ? farthest(node->_M_right, false) : node;
  Node *orphan = heir->_M_left ? heir->_M_left : heir->_M_right, *parent = heir->_M_parent;
  bool was_red = is_red(heir);
  replace(header, heir, orphan);
  if (heir != node) {
    replace(header, node, heir), paint(heir, is_red(node));
    adopt(heir, false, node->_M_left), adopt(heir, true, node->_M_right);
    if (parent == node) parent = heir;
  }
  if (!was_red) restore_height(header, parent, orphan);
  if (header._M_left == node) header._M_left = header._M_parent ? farthest(header._M_parent, false) : &header;
  if (header._M_right == node) header._M_right = header._M_parent ? farthest(header._M_parent, true) : &header;
  return node;
}

}  // namespace std
