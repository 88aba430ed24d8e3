#include "runtime/Threads.h"

#include "runtime/Processors.h"
#include "tests/unit/Support.h"

#include <climits>
#include <dlfcn.h>
#include <latch>
#include <sys/wait.h>
#include <thread>

namespace taper::runtime {
namespace {

template <typename Body>
void forEachRange(int threads, int64_t count, int64_t grain, Body body) {
  Team team(threads);
  team.borrowOpenMp([&] {
    team.parallelFor(
        count, grain,
        [](void *context, int thread, int64_t begin, int64_t end) {
          (*static_cast<Body *>(context))(thread, begin, end);
        },
        &body);
  });
}

void checkCoverage(int threads, int64_t count, int64_t grain) {
  std::vector<int> visits(count);
  std::vector<std::atomic<int>> users(threads);
  forEachRange(threads, count, grain,
               [&](int thread, int64_t begin, int64_t end) {
                 EXPECT_EQ(++users.at(thread), 1);
                 EXPECT_LT(begin, end);
                 EXPECT_EQ(begin % grain, 0);
                 for (int64_t i = begin; i < end; ++i)
                   ++visits.at(i);
                 --users[thread];
               });
  EXPECT_EQ(visits, std::vector<int>(count, 1));
}

/// Calls `body` on each of three threads. It returns only if all take part.
template <typename Body>
void meet(Body body) {
  std::latch arrived(3);
  forEachRange(3, 3, 1, [&](int thread, int64_t, int64_t) {
    arrived.arrive_and_wait();
    body(thread);
  });
}

void checkThatAChildHasThreads() {
  pid_t child = fork();
  if (child == 0) {
    alarm(120);
    meet([](int) {});
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Threads, DoEachItemOnce) {
  for (int threads : {1, 2, 3, 8})
    for (int64_t count : {0, 1, 2, 7, 64, 1000, 100003})
      for (int64_t grain : {1, 3, 500})
        checkCoverage(threads, count, grain);
}

TEST(Threads, CountBeyond32Bits) {
  std::atomic<int64_t> total = 0;
  forEachRange(3, INT64_MAX, 1,
               [&](int, int64_t begin, int64_t end) { total += end - begin; });
  EXPECT_EQ(total, INT64_MAX);
}

TEST(Threads, TakeOverFromOneThatIsStuck) {
  std::atomic<int64_t> done = 0;
  forEachRange(2, 100, 1, [&](int, int64_t begin, int64_t end) {
    done += end - begin;
    while (begin == 0 && done < 100)
      std::this_thread::yield();
  });
  EXPECT_EQ(done, 100);
}

TEST(Threads, SleepAndWake) {
  using namespace std::chrono_literals;
  std::atomic<int> finished = 0;
  for (int round = 1; round <= 10; ++round) {
    meet([&](int thread) {
      std::this_thread::sleep_for(thread * 3ms);
      ++finished;
    });
    EXPECT_EQ(finished, 3 * round);
    std::this_thread::sleep_for(round * 500us);
  }
}

TEST(Threads, ServeSeveralCallers) {
  std::vector<std::jthread> callers(3);
  for (std::jthread &caller : callers)
    caller = std::jthread([] {
      for (int round = 0; round < 2000; ++round)
        checkCoverage(2 + round % 3, round % 50, 1);
    });
}

TEST(Threads, SurviveAFork) {
  meet([](int) {});
  checkThatAChildHasThreads();
}

TEST(Threads, BorrowALoadedOpenMp) {
  meet([](int) {});
  void *library = dlopen("libgomp.so.1", RTLD_NOW);
  ASSERT_TRUE(library);
  auto *setThreads =
      reinterpret_cast<void (*)(int)>(dlsym(library, "omp_set_num_threads"));
  auto *isInTeam =
      reinterpret_cast<int (*)()>(dlsym(library, "omp_in_parallel"));

  setThreads(1);
  EXPECT_EQ(getDefaultThreads(), 1);
  meet([&](int) { EXPECT_FALSE(isInTeam()); });
  setThreads(3);
  meet([&](int) { EXPECT_TRUE(isInTeam()); });
  checkCoverage(3, 1000, 7);
  // Inside a team, libgomp gives a call fewer threads than it asks for.
  meet([](int) { checkCoverage(3, 1000, 7); });
  checkThatAChildHasThreads();
}

TEST(Processors, ReadTheTightestQuotaOfVersion2) {
  TemporaryFolder root;
  EXPECT_EQ(getCpuQuota(root.path), INT_MAX);
  root.write("proc/self/cgroup", "0::/a/b\n");
  root.write("sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
  EXPECT_EQ(getCpuQuota(root.path), INT_MAX);
  root.write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  root.write("sys/fs/cgroup/a/cpu.max", "250000 100000\n");
  EXPECT_EQ(getCpuQuota(root.path), 3);
  root.write("sys/fs/cgroup/a/b/cpu.max", "50000 100000\n");
  EXPECT_EQ(getCpuQuota(root.path), 1);
}

TEST(Processors, ReadAContainersQuotaOfVersion1) {
  TemporaryFolder root;
  root.write("proc/self/cgroup", "3:cpuset:/\n2:cpu,cpuacct:/docker/1\n0::/\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(getCpuQuota(root.path), INT_MAX);
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000\n");
  EXPECT_EQ(getCpuQuota(root.path), 4);
}

} // namespace
} // namespace taper::runtime
