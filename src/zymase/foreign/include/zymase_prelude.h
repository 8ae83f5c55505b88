// Comes before each C++ source. With this, libstdc++ takes strings from its headers, and not from its binary.

#if __has_include(<bits/c++config.h>) && !__has_include(<__config>)
#include <bits/c++config.h>
#undef _GLIBCXX_EXTERN_TEMPLATE
#define _GLIBCXX_EXTERN_TEMPLATE -1
#endif
