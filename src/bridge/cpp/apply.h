// Replaces a machine function's code with a `bridge::Rewrite`.
#pragma once

#include "describe.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"

namespace wavesat {

class Applier {
public:
  Applier(MachineFunction &MF, const Index &Known)
      : MF(MF), Known(Known), TII(*MF.getSubtarget().getInstrInfo()),
        Wave64(MF.getSubtarget().checkFeatures("+wavefrontsize64")) {}

  // Returns why LLVM rejects the new code, in which case the function is unchanged.
  std::optional<std::string> apply(const json::Object &Rewrite) {
    MachineFrameInfo &Frame = MF.getFrameInfo();
    const json::Array &Blocks = *Rewrite.getArray("blocks");
    for (const json::Value &Slot : *Rewrite.getArray("new_slots"))
      NewSlots[number((*Slot.getAsArray())[0])] =
          Frame.CreateSpillStackObject(number((*Slot.getAsArray())[1]), Align(4));
    for (auto [Block, Code] : zip(Known.Blocks, Blocks))
      for (const json::Value &Instr : *Code.getAsObject()->getArray("instrs"))
        build(*Block, *Instr.getAsArray());

    if (std::optional<std::string> Fault = firstIllegal()) {
      for (auto [MI, Origin] : Built)
        MI->eraseFromParent();
      for (auto [Id, Slot] : NewSlots)
        Frame.RemoveStackObject(Slot);
      return Fault;
    }
    for (auto [MI, Origin] : Built)
      if (Origin && Origin->shouldUpdateAdditionalCallInfo())
        MF.moveAdditionalCallInfo(Origin, MI);
    for (MachineInstr *Old : Known.Instrs)
      Old->eraseFromParent();
    for (auto [Block, Code] : zip(Known.Blocks, Blocks))
      setLiveIns(*Block, *Code.getAsObject()->getArray("live_in"));
    for (const json::Value &Slot : *Rewrite.getArray("dead_slots"))
      Frame.RemoveStackObject(number(Slot));
    return std::nullopt;
  }

private:
  MachineFunction &MF;
  const Index &Known;
  const TargetInstrInfo &TII;
  bool Wave64;
  std::map<int, int> NewSlots;
  std::vector<std::pair<MachineInstr *, MachineInstr *>> Built;

  static int64_t number(const json::Value &Value) { return *Value.getAsInteger(); }

  // LLVM's exec-mask pass looks for a lane mask in the live-in lists by its exact register, and
  // would take a pair that is listed as two halves for dead.
  void setLiveIns(MachineBasicBlock &Block, const json::Array &Singles) {
    const TargetRegisterInfo &TRI = *MF.getSubtarget().getRegisterInfo();
    auto IsMask = [&](MCRegister Reg) {
      StringRef Name = TRI.getName(Reg);
      return Wave64 && (Name == "VCC" || (Name.starts_with("SGPR") && Name.count('_') == 1));
    };
    std::map<unsigned, LaneBitmask> Live;
    for (const json::Value &Single : Singles) {
      MCRegister Reg(number(Single));
      auto Wider = TRI.superregs(Reg);
      auto Pair = find_if(Wider, IsMask);
      if (Pair == Wider.end() || Live.count(*Pair))
        Live[Pair == Wider.end() ? Reg.id() : *Pair] = LaneBitmask::getAll();
      else
        Live[*Pair] = TRI.getSubRegIndexLaneMask(TRI.getSubRegIndex(*Pair, Reg));
    }
    Block.clearLiveIns();
    for (auto [Reg, Lanes] : Live)
      Block.addLiveIn(MCRegister(Reg), Lanes);
  }

  std::optional<std::string> firstIllegal() {
    for (auto [MI, Origin] : Built) {
      StringRef Cause, Ignored;
      if (!TII.verifyInstruction(*MI, Cause) && (!Origin || TII.verifyInstruction(*Origin, Ignored)))
        return (Cause + " in " + TII.getName(MI->getOpcode())).str();
    }
    return std::nullopt;
  }

  // Appends one instruction after the block's old code.
  void build(MachineBasicBlock &Block, const json::Array &Fields) {
    MachineInstr *Origin = Fields[4].getAsNull() ? nullptr : Known.Instrs[number(Fields[4])];
    if (Origin && (Origin->isBundle() || Origin->isInlineAsm())) {
      Built.emplace_back(&MF.cloneMachineInstrBundle(Block, Block.end(), *Origin), Origin);
      for (MachineOperand &Op : mi_bundle_ops(*Built.back().first))
        if (Op.isReg() && Op.isUse())
          Op.setIsKill(false);
      return;
    }
    MachineInstr *MI = MF.CreateMachineInstr(TII.get(number(Fields[0])),
                                             Origin ? Origin->getDebugLoc() : DebugLoc(), true);
    Block.push_back(MI);
    Built.emplace_back(MI, Origin);
    for (const json::Value &Operand : *Fields[1].getAsArray())
      addOperand(*MI, *Operand.getAsObject(), Origin);
    SmallVector<MachineMemOperand *> Accesses;
    for (const json::Value &Access : *Fields[2].getAsArray())
      Accesses.push_back(access(*MI, *Access.getAsArray()));
    MI->setMemRefs(MF, Accesses);
    MI->setFlags(number(Fields[3]));
    if (Origin && Origin->getOpcode() == MI->getOpcode())
      MI->cloneInstrSymbols(MF, *Origin);
  }

  // An access without a number is a new spill or reload, of the slot that the instruction names.
  MachineMemOperand *access(const MachineInstr &MI, const json::Array &Fields) {
    auto Flags = static_cast<MachineMemOperand::Flags>(number(Fields[4]));
    if (!Fields[0].getAsNull())
      return Known.Accesses[number(Fields[0])];
    int Slot = find_if(MI.operands(), [](const MachineOperand &Op) { return Op.isFI(); })->getIndex();
    return MF.getMachineMemOperand(MachinePointerInfo::getFixedStack(MF, Slot), Flags,
                                   LocationSize::precise(number(Fields[2])), Align(4));
  }

  void addOperand(MachineInstr &MI, const json::Object &Operand, const MachineInstr *Origin) {
    const auto &[Key, Value] = *Operand.begin();
    unsigned Position = MI.getNumOperands();
    switch (StringRef(Key).front()) {
    case 'r': {
      const json::Array &Fields = *Value.getAsArray();
      int64_t Bits = number(Fields[1]);
      MI.addOperand(MF, MachineOperand::CreateReg(number(Fields[0]), Bits & Def, Bits & Implicit, Bits & Kill,
                                                  Bits & Dead, Bits & Undef, Bits & EarlyClobber, 0,
                                                  MI.isDebugInstr(), false, Bits & Renamable));
      if (!Fields[2].getAsNull() && !MI.getOperand(Position).isTied())
        MI.tieOperands(number(Fields[2]), Position);
      return;
    }
    case 'i':
      return MI.addOperand(MF, MachineOperand::CreateImm(number(Value)));
    case 'b':
      return MI.addOperand(MF, MachineOperand::CreateMBB(Known.Blocks[number(Value)]));
    case 'f': {
      auto Renumbered = NewSlots.find(number(Value));
      return MI.addOperand(
          MF, MachineOperand::CreateFI(Renumbered == NewSlots.end() ? number(Value) : Renumbered->second));
    }
    case 'c':
      return MI.addOperand(MF, Origin->getOperand(Position));
    default:
      StringRef Text = *Value.getAsString();
      if (Text == "$noreg")
        return MI.addOperand(MF, MachineOperand::CreateReg(Register(), false));
      return MI.addOperand(MF, Text == "!metadata" ? Origin->getOperand(Position) : *Known.Symbols.at(Text));
    }
  }
};

} // namespace wavesat
