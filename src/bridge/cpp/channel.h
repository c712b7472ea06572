// Lines of text to and from the wavesat process.
#pragma once

#include "llvm/Support/Path.h"
#include <chrono>
#include <csignal>
#include <dlfcn.h>
#include <optional>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace wavesat {

using Deadline = std::optional<std::chrono::steady_clock::time_point>;

class Channel {
public:
  explicit Channel(int Socket, pid_t Peer = 0) : Socket(Socket), Peer(Peer) {}
  Channel(const Channel &) = delete;
  ~Channel() { close(); }

  // Starts `wavesat serve`, from the folder of this plugin, with the socket as its standard input.
  static std::unique_ptr<Channel> toNewServer() {
    Dl_info Plugin;
    int Ends[2];
    if (!dladdr(reinterpret_cast<void *>(&toNewServer), &Plugin) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, Ends))
      return std::make_unique<Channel>(-1);
    std::string Program = (llvm::sys::path::parent_path(Plugin.dli_fname) + "/wavesat").str();
    const char *Arguments[] = {Program.c_str(), "serve", nullptr};
    posix_spawn_file_actions_t Actions;
    posix_spawn_file_actions_init(&Actions);
    posix_spawn_file_actions_adddup2(&Actions, Ends[1], STDIN_FILENO);
    pid_t Server = 0;
    if (posix_spawn(&Server, Program.c_str(), &Actions, nullptr, const_cast<char **>(Arguments), environ))
      Server = 0;
    posix_spawn_file_actions_destroy(&Actions);
    ::close(Ends[1]);
    return std::make_unique<Channel>(Ends[0], Server);
  }

  bool isOpen() const { return Socket >= 0; }

  void close() {
    if (isOpen())
      ::close(std::exchange(Socket, -1));
    if (Peer) {
      kill(Peer, SIGKILL);
      waitpid(std::exchange(Peer, 0), nullptr, 0);
    }
  }

  bool send(std::string Line, Deadline Until) {
    Line += '\n';
    for (size_t Sent = 0; Sent < Line.size();) {
      if (!await(POLLOUT, Until))
        return false;
      ssize_t Count = ::send(Socket, Line.data() + Sent, Line.size() - Sent, MSG_NOSIGNAL | MSG_DONTWAIT);
      if (Count < 0 && errno != EINTR && errno != EAGAIN)
        return false;
      Sent += std::max<ssize_t>(Count, 0);
    }
    return true;
  }

  // The two sides take turns, so nothing follows the newline.
  std::optional<std::string> receive(Deadline Until) {
    std::string Line;
    char Buffer[1 << 16];
    while (Line.empty() || Line.back() != '\n') {
      if (!await(POLLIN, Until))
        return std::nullopt;
      ssize_t Count = read(Socket, Buffer, sizeof Buffer);
      if (Count == 0 || (Count < 0 && errno != EINTR))
        return std::nullopt;
      Line.append(Buffer, std::max<ssize_t>(Count, 0));
    }
    Line.pop_back();
    return Line;
  }

private:
  int Socket;
  pid_t Peer;

  bool await(short Event, Deadline Until) {
    using namespace std::chrono;
    pollfd Request{Socket, Event, 0};
    int Ready = 0;
    do {
      int64_t Left = Until ? duration_cast<milliseconds>(*Until - steady_clock::now()).count() : 0;
      Ready = isOpen() ? poll(&Request, 1, Until ? std::clamp<int64_t>(Left, 0, INT32_MAX) : -1) : 0;
    } while (Ready < 0 && errno == EINTR);
    return Ready > 0;
  }
};

} // namespace wavesat
