// The LLVM side of wavesat. It decides nothing: it describes each function, and applies or
// tries out what the wavesat process answers. src/bridge/session.rs defines the messages.

#include "apply.h"
#include "channel.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/DiagnosticHandler.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/InitializePasses.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/WithColor.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#include <fcntl.h>

namespace wavesat {
namespace {

cl::opt<bool> Connected("wavesat-connected", cl::Hidden,
                        cl::desc("Standard input is a socket to the wavesat process"));
cl::opt<std::string> RunAfter("wavesat-after", cl::Hidden, cl::init("si-optimize-exec-masking"),
                              cl::desc("The pass that wavesat follows"));
cl::opt<unsigned> TimeoutSeconds("wavesat-timeout", cl::init(120),
                                 cl::desc("Seconds to wait for wavesat on one function; 0 is for ever"));

enum Order { Keep, TryOwn, Try, Apply };

// Set in a forked copy of the compiler, which reports its final code here and exits.
Channel *TrialReport = nullptr;
// Whether the current function's order is final, and how that is shown to LLVM's scheduler.
thread_local bool KeepOrder = false;
thread_local bool MarkedOptNone = false;

Channel &server() {
  thread_local std::unique_ptr<Channel> Server =
      Connected ? std::make_unique<Channel>(STDIN_FILENO) : Channel::toNewServer();
  return *Server;
}

std::string failure(StringRef Cause) {
  return formatv("{0}", json::Value(json::Object{{"failed", json::fixUTF8(Cause)}}));
}

[[noreturn]] void endTrial(std::string Report) {
  TrialReport->send(std::move(Report), std::nullopt);
  _exit(0);
}

// A fault in a trial must end only the trial: LLVM's own handlers would delete the output file.
void isolateTrial(LLVMContext &Context) {
  struct Diagnostics : DiagnosticHandler {
    bool handleDiagnostics(const DiagnosticInfo &Info) override {
      if (Info.getSeverity() == DS_Error)
        endTrial(failure("LLVM reports an error on the new code"));
      return true;
    }
  };
  Context.setDiagnosticHandler(std::make_unique<Diagnostics>());
  sys::unregisterHandlers();
  remove_fatal_error_handler();
  install_fatal_error_handler([](void *, const char *Cause, bool) { endTrial(failure(Cause)); });
  dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
}

struct Optimize : MachineFunctionPass {
  static inline char ID;
  // Trials need LLVM's later passes, which `-run-pass` and `-stop-after` leave out.
  static inline thread_local bool PipelineIsWhole = false;

  Optimize() : MachineFunctionPass(ID) {}

  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.addRequired<MachineBlockFrequencyInfoWrapperPass>();
    Usage.addRequired<AAResultsWrapperPass>();
    Usage.setPreservesCFG();
    MachineFunctionPass::getAnalysisUsage(Usage);
  }

  bool runOnMachineFunction(MachineFunction &MF) override {
    KeepOrder = false;
    if (!MF.getTarget().getTargetTriple().isAMDGCN() || MF.empty() || !server().isOpen())
      return false;
    Deadline Until;
    if (TimeoutSeconds)
      Until = std::chrono::steady_clock::now() + std::chrono::seconds(TimeoutSeconds);
    std::string Message;
    raw_string_ostream Out(Message);
    Out << "{\"function\":{\"opcodes\":" << MF.getSubtarget().getInstrInfo()->getNumOpcodes()
        << ",\"can_try\":" << (PipelineIsWhole ? "true" : "false")
        << ",\"optimizable\":" << (skipFunction(MF.getFunction()) ? "false" : "true") << ",\"function\":";
    Index Known = Describer(MF, Out, &getAnalysis<MachineBlockFrequencyInfoWrapperPass>().getMBFI(),
                            &getAnalysis<AAResultsWrapperPass>().getAAResults())
                      .describe();
    Out << "}}";

    while (server().send(std::move(Message), Until)) {
      std::optional<std::string> Line = server().receive(Until);
      if (!Line)
        break;
      Numbers In(*Line);
      int64_t Which = In.next();
      if (Which == Keep)
        return false;
      if (Which == Apply) {
        std::optional<std::string> Fault = apply(MF, Known, In);
        if (!Fault) {
          // The server answers, so that it has recorded this function before LLVM can exit.
          if (server().send("\"applied\"", Until))
            server().receive(Until);
          return true;
        }
        Message = failure(*Fault);
      } else if (std::optional<std::string> Report = forkTrial(MF, Known, Which == Try ? &In : nullptr, Until)) {
        Message = std::move(*Report);
      } else {
        return true;
      }
    }
    WithColor::warning(errs(), "wavesat") << "the optimizer stopped or timed out on " << MF.getName()
                                          << "; LLVM's code is kept from here on\n";
    server().close();
    return false;
  }

  static std::optional<std::string> apply(MachineFunction &MF, const Index &Known, Numbers &Rewrite) {
    bool Keeps = Rewrite.next();
    std::optional<std::string> Fault = Applier(MF, Known, Rewrite).apply();
    KeepOrder = !Fault && Keeps;
    return Fault;
  }

  // Returns the trial's report, or nothing in the forked copy, which goes on through the later passes.
  static std::optional<std::string> forkTrial(MachineFunction &MF, const Index &Known,
                                              Numbers *Rewrite, Deadline Until) {
    int Ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, Ends))
      return failure(strerror(errno));
    pid_t Copy = fork();
    if (Copy == 0) {
      close(Ends[0]);
      TrialReport = new Channel(Ends[1]);
      isolateTrial(MF.getFunction().getContext());
      if (std::optional<std::string> Fault = Rewrite ? apply(MF, Known, *Rewrite) : std::nullopt)
        endTrial(failure(*Fault));
      return std::nullopt;
    }
    close(Ends[1]);
    return Channel(Ends[0], std::max(Copy, 0)).receive(Until).value_or(failure("LLVM's later passes crashed"));
  }
};

// A pass that only observes or flags the function.
template <void (*Step)(MachineFunction &)> struct Hook : MachineFunctionPass {
  static inline char ID;
  Hook() : MachineFunctionPass(ID) {}
  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(Usage);
  }
  bool runOnMachineFunction(MachineFunction &MF) override {
    Step(MF);
    return false;
  }
};

// LLVM's scheduler has no switch for one function, but it skips those marked `optnone`.
void hideFromScheduler(MachineFunction &MF) {
  MarkedOptNone = KeepOrder && !MF.getFunction().hasOptNone();
  if (MarkedOptNone)
    MF.getFunction().addFnAttr(Attribute::OptimizeNone);
}

void showAgain(MachineFunction &MF) {
  if (std::exchange(MarkedOptNone, false))
    MF.getFunction().removeFnAttr(Attribute::OptimizeNone);
}

void reportFinalCode(MachineFunction &MF) {
  if (!TrialReport)
    return;
  std::string Message;
  raw_string_ostream Out(Message);
  Out << "{\"final\":";
  Describer(MF, Out, nullptr, nullptr).describe();
  Out << "}";
  endTrial(std::move(Message));
}

RegisterPass<Optimize> OptimizePass("wavesat", "wavesat");
RegisterPass<Hook<hideFromScheduler>> HidePass("wavesat-hide", "wavesat: keep the order");
RegisterPass<Hook<showAgain>> ShowPass("wavesat-show", "wavesat: order kept");
RegisterPass<Hook<reportFinalCode>> ReportPass("wavesat-report", "wavesat: report final code");

RegisterTargetPassConfigCallback Insert([](TargetMachine &Machine, legacy::PassManagerBase &,
                                           TargetPassConfig *Config) {
  const Triple &Target = Machine.getTargetTriple();
  if (Connected && !Target.isAMDGCN())
    reportFatalUsageError("the target is " + Twine(Target.str()) + ", and wavesat needs amdgcn");
  if (!Target.isAMDGCN() || Machine.getOptLevel() == CodeGenOptLevel::None)
    return;
  // The server starts up while LLVM's earlier passes run.
  server();
  auto After = [&](StringRef Name, char &Id) {
    if (const PassInfo *Info = PassRegistry::getPassRegistry()->getPassInfo(Name))
      Config->insertPass(Info->getTypeInfo(), &Id);
  };
  Optimize::PipelineIsWhole = TargetPassConfig::willCompleteCodeGenPipeline();
  After(RunAfter, Optimize::ID);
  After("si-post-ra-bundler", Hook<hideFromScheduler>::ID);
  After("postmisched", Hook<showAgain>::ID);
  After("branch-relaxation", Hook<reportFinalCode>::ID);
});

} // namespace
} // namespace wavesat
