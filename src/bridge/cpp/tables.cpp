// Build-time tool: prints LLVM's AMDGPU register names or opcode descriptors.
// src/machine/opcode.rs and src/machine/reg.rs read the output.

#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/TargetSelect.h"
#include <map>

using namespace llvm;

// The order of `TIMING_MODELS` in src/machine/opcode.rs.
static const char *TimingModels[] = {"gfx803",  "gfx900",  "gfx90a", "gfx942",
                                     "gfx1030", "gfx1100", "gfx1201"};

static json::Value describeClass(const MCRegisterClass &Class, const MCRegisterInfo &Regs) {
  bool Sgpr = false, Vgpr = false, Agpr = false, HighVgprs = false;
  bool Vcc = false, Exec = false, M0 = false;
  for (MCPhysReg Reg : Class) {
    StringRef Name = Regs.getName(Reg);
    Sgpr |= Name.starts_with("SGPR0");
    Vgpr |= Name.starts_with("VGPR0");
    Agpr |= Name.starts_with("AGPR0");
    HighVgprs |= Name.starts_with("VGPR192");
    Vcc |= Name == "VCC" || Name == "VCC_LO";
    Exec |= Name == "EXEC" || Name == "EXEC_LO";
    M0 |= Name == "M0";
  }
  return json::Object{{"sgpr", Sgpr}, {"vgpr", Vgpr}, {"agpr", Agpr},
                      {"vcc", Vcc},   {"exec", Exec}, {"m0", M0},
                      {"low_vgprs_only", Vgpr && !HighVgprs},
                      {"bits", Class.getSizeInBits()}};
}

// The latency of an opcode, and for how many cycles it holds the issue slot and its unit.
static json::Value describeTiming(const MCInstrDesc &Desc, const MCSubtargetInfo &Subtarget) {
  const MCSchedClassDesc *Class = Subtarget.getSchedModel().getSchedClassDesc(Desc.SchedClass);
  int Latency = 1, Issue = 1, Busy = 1;
  std::optional<int> First, Second;
  bool InOrder = false;
  if (Class->isValid() && !Class->isVariant()) {
    Latency = std::max(1, MCSchedModel::computeInstrLatency(Subtarget, *Class));
    Issue = std::max<int>(1, Class->NumMicroOps);
    for (auto *Use = Subtarget.getWriteProcResBegin(Class);
         Use != Subtarget.getWriteProcResEnd(Class); ++Use)
      Busy = std::max<int>(Busy, Use->ReleaseAtCycle);
    if (Class->NumWriteLatencyEntries > 0)
      First = Subtarget.getWriteLatencyEntry(Class, 0)->Cycles;
    if (Class->NumWriteLatencyEntries > 1)
      Second = Subtarget.getWriteLatencyEntry(Class, 1)->Cycles;
    InOrder = !Class->RetireOOO;
  }
  return json::Array{Latency, Issue, Busy, json::Array{First.value_or(Latency), Second.value_or(Latency)},
                     InOrder};
}

int main(int, char **Arguments) {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTargetMC();
  Triple Gcn("amdgcn-amd-amdhsa");
  std::string Error;
  const Target *Amdgpu = TargetRegistry::lookupTarget(Gcn, Error);
  const MCRegisterInfo &Regs = *Amdgpu->createMCRegInfo(Gcn);
  if (StringRef(Arguments[1]) == "registers") {
    for (unsigned Reg = 0; Reg < Regs.getNumRegs(); ++Reg) {
      // A tuple such as SGPR4_SGPR5 is printed as its first register and its width.
      StringRef Name = Regs.getName(Reg);
      size_t Width = std::max(Name.count("GPR"), Name.count("TTMP"));
      outs() << (Width > 1 ? Name.split('_').first : Name) << ' ' << std::max<size_t>(Width, 1) << '\n';
    }
    return 0;
  }

  const MCInstrInfo &Instrs = *Amdgpu->createMCInstrInfo();
  std::vector<const MCSubtargetInfo *> Models;
  for (const char *Cpu : TimingModels)
    Models.push_back(Amdgpu->createMCSubtargetInfo(Gcn, Cpu, ""));
  // gfx90a has the widest operand classes: its memory instructions also take AGPRs.
  unsigned Mode = Models[2]->getHwMode(MCSubtargetInfo::HwMode_RegInfo);
  std::map<int, json::Value> Classes{{-1, nullptr}};
  for (unsigned Opcode = 0; Opcode < Instrs.getNumOpcodes(); ++Opcode) {
    const MCInstrDesc &Desc = Instrs.get(Opcode);
    json::Array Operands, Timing;
    for (auto [Index, Operand] : enumerate(Desc.operands())) {
      int Class = Instrs.getOpRegClassID(Operand, Mode);
      if (!Classes.count(Class))
        Classes.emplace(Class, describeClass(Regs.getRegClass(Class), Regs));
      int Tied = Desc.getOperandConstraint(Index, MCOI::TIED_TO);
      Operands.push_back(json::Array{
          Operand.OperandType < MCOI::OPERAND_FIRST_TARGET
              ? json::Value(nullptr)
              : json::Value(Operand.OperandType - MCOI::OPERAND_FIRST_TARGET),
          Classes.at(Class), Tied < 0 ? json::Value(nullptr) : json::Value(Tied),
          Desc.getOperandConstraint(Index, MCOI::EARLY_CLOBBER) != -1});
    }
    for (const MCSubtargetInfo *Model : Models)
      Timing.push_back(describeTiming(Desc, *Model));
    outs() << Instrs.getName(Opcode) << '\t'
           << json::Value(json::Object{
                  {"defs", Desc.getNumDefs()},
                  {"operands", std::move(Operands)},
                  {"implicit_defs", json::Array(Desc.implicit_defs())},
                  {"implicit_uses", json::Array(Desc.implicit_uses())},
                  {"target_flags", Desc.TSFlags},
                  {"size", Desc.getSize()},
                  {"timing", std::move(Timing)},
                  {"may_load", Desc.mayLoad()},
                  {"may_store", Desc.mayStore()},
                  {"side_effects", Desc.hasUnmodeledSideEffects()},
                  {"convergent", Desc.isConvergent()},
                  {"commutable", Desc.isCommutable()},
                  {"call", Desc.isCall()},
                  {"returns", Desc.isReturn()},
                  {"branch", Desc.isBranch()},
                  {"terminator", Desc.isTerminator()},
                  {"meta", Desc.isMetaInstruction()}})
           << '\n';
  }
}
