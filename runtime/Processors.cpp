#include "runtime/Processors.h"

#include "runtime/File.h"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <sched.h>

namespace taper::runtime {

int countAllowedProcessors() {
  // One set holds 1024 processors, and the call fails if the machine has more.
  cpu_set_t sets[8];
  if (sched_getaffinity(0, sizeof sets, sets) != 0)
    return 1;
  return CPU_COUNT_S(sizeof sets, sets);
}

static std::string readOrEmpty(const std::string &path) {
  Expected<std::string> text = readFile(path);
  return text.failed() ? "" : *text;
}

/// Version 2 writes "max" for no limit, and version 1 writes -1.
static int readQuota(const std::string &group, bool isVersion2) {
  std::string text = isVersion2 ? readOrEmpty(group + "/cpu.max")
                                : readOrEmpty(group + "/cpu.cfs_quota_us") +
                                      readOrEmpty(group + "/cpu.cfs_period_us");
  char *rest;
  long long quota = std::strtoll(text.c_str(), &rest, 10);
  long long period = std::strtoll(rest, nullptr, 10);
  if (quota <= 0 || period <= 0)
    return INT_MAX;
  return int(std::min<long long>((quota - 1) / period + 1, INT_MAX));
}

int getCpuQuota(const std::string &root) {
  int quota = INT_MAX;
  std::string groups = readOrEmpty(root + "/proc/self/cgroup");
  for (size_t start = 0, end; start < groups.size(); start = end + 1) {
    // A line is "id:controllers:path", with no controllers in version 2.
    end = std::min(groups.find('\n', start), groups.size());
    std::string line = groups.substr(start, end - start);
    size_t first = line.find(':'), second = line.find(':', first + 1);
    if (second == std::string::npos)
      continue;
    std::string controllers = line.substr(first + 1, second - first - 1);
    bool isVersion2 = controllers.empty();
    if (!isVersion2 &&
        ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;

    // Every ancestor's limit applies. A container may see only the top folder.
    std::string mount =
        root + (isVersion2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    std::string path = line.substr(second + 1) + "/";
    for (size_t slash = path.find('/'); slash != std::string::npos;
         slash = path.find('/', slash + 1))
      quota =
          std::min(quota, readQuota(mount + path.substr(0, slash), isVersion2));
  }
  return quota;
}

} // namespace taper::runtime
