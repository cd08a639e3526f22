#pragma once

#include "gpu/code/builder.h"

// How warpgroups with different jobs hand work to each other. The first one of a workgroup is the producer,
// which fills shared memory, and the others are teams that multiply.
namespace ingot::gpu {

inline constexpr int kWarpgroupThreads = 128;
inline constexpr int kWarpgroupSubgroups = 4;
/// That one warpgroup product has.
inline constexpr int kWarpgroupRows = 64;

/// One for each processor. Tests ask for few, so that each takes many tiles of a small problem.
int staying_workgroups(const Capabilities& device);

/// Deals out chunks of a shared array as barriers.
class Barriers {
 public:
  /// The chunks that a kernel must spare for them.
  static constexpr int kChunks = 64;

  Barriers(Builder& code, Value array, int first) : code(code), array(array), first_(first) {}

  /// Returns the first of `count` new ones.
  int add(int count, int arrivals);
  /// Every thread must get here before any uses one.
  void init(int cluster);

  Builder& code;
  Value array;

 private:
  int first_;
  std::vector<int> arrivals_;
};

/// Stages that the producer fills and the teams empty, round and round.
class StageRing {
 public:
  struct Setup {
    int stages;
    /// Arrivals that fill a stage.
    int fillers;
    /// Teams of a workgroup that read it.
    int readers;
    /// Workgroups whose producers fill each other's stages.
    int cluster = 1;
  };
  /// A thread's place in the ring.
  struct Cursor {
    Value stage;
    Value lap;
  };
  StageRing(Barriers& barriers, const Setup& setup);

  Cursor start();
  void advance(const Cursor& cursor);
  void skip(const Cursor& cursor, Value count);

  void await_empty(const Cursor& cursor);
  /// The barrier that the producer arrives at.
  Value full(const Cursor& cursor) const { return cursor.stage + full_; }
  void await_full(const Cursor& cursor);
  /// Each subgroup of a team must do this when it has read the stage.
  void release(Value stage);

 private:
  Builder& code_;
  Value array_;
  Setup setup_;
  int full_;
  int empty_;
};

/// Lets the teams use the matrix units in turn, so that one has them while the others do the rest.
class Turns {
 public:
  Turns(Barriers& barriers, int teams);

  /// A team must do this once, before the others.
  void join(Value team);
  void take();
  void pass();

 private:
  Builder& code_;
  Value array_;
  int teams_;
  int first_;
  Value team_;
  Value parity_;
};

/// Runs `produce` on the first warpgroup, with few registers, and `consume` on the others with the rest.
void deal_jobs(Builder& code, int teams, int producer_registers, const Builder::Block& produce,
               const std::function<void(Value team)>& consume);

}  // namespace ingot::gpu
