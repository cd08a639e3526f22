// Vector types, and the loop that applies a function of vectors to tiles.

namespace hn = hwy::HWY_NAMESPACE;
using std::int32_t;

/// All types have as many lanes as float.
template <class T>
using Tag = hn::Rebind<T, hn::ScalableTag<float>>;
template <class T>
using Vector = hn::Vec<Tag<T>>;
using Floats = Vector<float>;
using Ints = Vector<int32_t>;

constexpr Tag<float> kFloat;
constexpr Tag<int32_t> kInt;
constexpr int64_t kLanes = hn::MaxLanes(kFloat);
constexpr bool kHasMaskedAccess = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2;

HWY_INLINE Floats splat(float value) { return hn::Set(kFloat, value); }

HWY_INLINE void prefetch_to_second_level(const void* address) { __builtin_prefetch(address, 0, 2); }

/// The other lanes are zero.
template <class T>
HWY_INLINE Vector<T> load_first(const T* from, int64_t count) {
  if constexpr (kHasMaskedAccess && sizeof(T) == 4) {
    return hn::MaskedLoad(hn::FirstN(Tag<T>(), count), Tag<T>(), from);
  } else {
    T padded[kLanes] = {};
    std::memcpy(padded, from, count * sizeof(T));
    return hn::LoadU(Tag<T>(), padded);
  }
}

template <class T>
HWY_INLINE void store_first(Vector<T> value, T* to, int64_t count) {
  if constexpr (kHasMaskedAccess && sizeof(T) == 4) {
    hn::BlendedStore(value, hn::FirstN(Tag<T>(), count), Tag<T>(), to);
  } else {
    T padded[kLanes];
    hn::StoreU(value, Tag<T>(), padded);
    std::memcpy(to, padded, count * sizeof(T));
  }
}

/// Walks along one row of an input. A broadcast input is a vector that it never steps away from, so that one
/// loop serves every mix of inputs.
template <class T>
class Cursor {
 public:
  HWY_INLINE Cursor(const T* row, bool is_broadcast, void* spare_vector) : at_(row) {
    if (!is_broadcast) return;
    hn::StoreU(hn::Set(Tag<T>(), *row), Tag<T>(), static_cast<T*>(spare_vector));
    at_ = static_cast<T*>(spare_vector);
    step_ = 0;
  }
  HWY_INLINE Vector<T> next() {
    const Vector<T> value = hn::LoadU(Tag<T>(), at_);
    at_ += step_;
    return value;
  }
  HWY_INLINE Vector<T> last(int64_t count) const { return load_first(at_, count); }

 private:
  const T* at_;
  int64_t step_ = kLanes;
};

template <auto Function, class Out, class... In>
HWY_INLINE void map_row(Out* out, int64_t lanes, Cursor<In>... in) {
  const int64_t rest = lanes & (kLanes - 1);
  for (Out* const end = out + (lanes - rest); out != end; out += kLanes) {
    hn::StoreU(Function(in.next()...), Tag<Out>(), out);
  }
  if (rest != 0) store_first<Out>(Function(in.last(rest)...), out, rest);
}

template <auto Function, class Out, class... In, std::size_t... Input>
HWY_INLINE void map_rows(const TileOperands& tiles, std::index_sequence<Input...> /*inputs*/) {
  HWY_ALIGN float spare[sizeof...(In)][kLanes];
  for (int64_t row = 0; row < tiles.rows; ++row) {
    map_row<Function>(
        tiles.out.row<Out>(row), tiles.lanes,
        Cursor<In>(tiles.in[Input].template row<In>(row), tiles.is_broadcast(Input), spare[Input])...);
  }
}

template <auto Function, class Out, class... In>
void map_tile(const TileOperands& tiles) {
  map_rows<Function, Out, In...>(tiles, std::index_sequence_for<In...>());
}
