// Stand-ins for std::cout, std::cerr and std::clog, which print with stdio. `streams.py` sends calls here.
// They have the layout of the real ones, so the manipulators in the headers work on them.

#include <cstdio>
#include <cstring>
#include <initializer_list>
#include <ios>
#include <type_traits>

using Format = std::ios_base;

// A stream finds its virtual base by an offset that lies three words before its table of methods.
static const long table[3] = {sizeof(void*)};

struct Stream {
  const long* methods = table + 3;
  alignas(std::ios) char base[sizeof(std::ios)] = {};

  std::ios& state() { return *reinterpret_cast<std::ios*>(base); }
  bool has(Format::fmtflags flag) { return state().flags() & flag; }
};

extern "C" {

Stream zymase_stream_cout, zymase_stream_cerr, zymase_stream_clog;

[[noreturn]] void fail(const char* message) __asm__("zy.fail");

void zymase_stream_start() {
  for (Stream* stream : {&zymase_stream_cout, &zymase_stream_cerr, &zymase_stream_clog})
    stream->state().flags(Format::dec), stream->state().precision(6), stream->state().fill(' ');
}

static FILE* file_of(Stream* stream) {
  if (stream == &zymase_stream_cout) return stdout;
  if (stream == &zymase_stream_cerr || stream == &zymase_stream_clog) return stderr;
  fail("of the C++ streams, only std::cout, std::cerr and std::clog work; use stdio");
}

Stream* zymase_stream_put(Stream* stream, char c) { return std::fputc(c, file_of(stream)), stream; }
Stream* zymase_stream_write(Stream* stream, const char* text, long n) { return std::fwrite(text, 1, n, file_of(stream)), stream; }
Stream* zymase_stream_flush(Stream* stream) { return std::fflush(file_of(stream)), stream; }
Stream* zymase_stream_skip(Stream* stream) { return stream->state().width(0), stream; }

// With std::internal, the padding follows a `prefix` of some characters.
static Stream* padded(Stream* stream, const char* text, long n, long prefix) {
  long ahead = stream->has(Format::left) ? n : stream->has(Format::internal) ? prefix : 0;
  zymase_stream_write(stream, text, ahead);
  for (long k = stream->state().width(0); k > n; k--) zymase_stream_put(stream, stream->state().fill());
  return zymase_stream_write(stream, text + ahead, n - ahead);
}

Stream* zymase_stream_text(Stream* stream, const char* text, long n) { return padded(stream, text, n, 0); }

}  // extern "C"

template <class... Numbers>
static Stream* formatted(Stream* stream, bool is_marked, const char* size, char letter, Numbers... numbers) {
  char format[16], text[512];
  if (stream->has(Format::uppercase) && std::strchr("aegx", letter)) letter += 'A' - 'a';
  std::snprintf(format, sizeof format, "%%%s%s%s%c", stream->has(Format::showpos) ? "+" : "", is_marked ? "#" : "", size, letter);
  std::snprintf(text, sizeof text, format, numbers...);
  long prefix = *text == '-' || *text == '+' ? 1 : *text == '0' && (text[1] == 'x' || text[1] == 'X') ? 2 : 0;
  return padded(stream, text, std::strlen(text), prefix);
}

static Stream* real(Stream* stream, long double x) {
  char letter = "gefa"[stream->has(Format::scientific) + 2 * stream->has(Format::fixed)];
  int precision = letter == 'a' ? -1 : stream->state().precision();
  if (letter == 'a' && x == (double)x) return formatted(stream, stream->has(Format::showpoint), "", letter, (double)x);
  return formatted(stream, stream->has(Format::showpoint), ".*L", letter, precision, x);
}

template <class Integer>
static Stream* whole(Stream* stream, Integer x) {
  char letter = stream->has(Format::hex) ? 'x' : stream->has(Format::oct) ? 'o' : std::is_signed_v<Integer> ? 'd' : 'u';
  long long wide = letter == 'd' ? (long long)x : (long long)std::make_unsigned_t<Integer>(x);
  return formatted(stream, stream->has(Format::showbase), "ll", letter, wide);
}

static Stream* truth(Stream* stream, bool x) {
  return stream->has(Format::boolalpha) ? zymase_stream_text(stream, x ? "true" : "false", 5 - x) : whole(stream, +x);
}

// Each has the letter by which a mangled name spells its type.
#define INSERTER(letter, Type, print) \
  extern "C" Stream* zymase_stream_##letter(Stream* stream, Type x) { return print(stream, x); }

INSERTER(b, bool, truth)
INSERTER(s, short, whole)
INSERTER(t, unsigned short, whole)
INSERTER(i, int, whole)
INSERTER(j, unsigned, whole)
INSERTER(l, long, whole)
INSERTER(m, unsigned long, whole)
INSERTER(x, long long, whole)
INSERTER(y, unsigned long long, whole)
INSERTER(f, float, real)
INSERTER(d, double, real)
INSERTER(e, long double, real)
