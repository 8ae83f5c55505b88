// libc++ keeps std::sort for numbers in its binary. A comparison of another type takes the way through its headers.

#include <algorithm>

_LIBCPP_BEGIN_NAMESPACE_STD

template <class Compare, class Iterator>
void __sort(Iterator first, Iterator last, Compare) {
  std::sort(first, last, [](auto a, auto b) { return a < b; });
}

template void __sort<__less<NUMBER>&, NUMBER*>(NUMBER*, NUMBER*, __less<NUMBER>&);

_LIBCPP_END_NAMESPACE_STD
