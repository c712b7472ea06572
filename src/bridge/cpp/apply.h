// Replaces a machine function's code with a `bridge::Rewrite`. src/bridge/wire.rs has the format.
#pragma once

#include "describe.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include <charconv>

namespace wavesat {

// Reads a line of numbers, each followed by one space.
class Numbers {
public:
  explicit Numbers(StringRef Line) : Rest(Line) {}

  int64_t next() {
    int64_t Value = 0;
    Rest = Rest.substr(std::from_chars(Rest.begin(), Rest.end(), Value).ptr - Rest.begin() + 1);
    return Value;
  }

  template <class Visit> void forEach(Visit Each) {
    for (int64_t Count = next(); Count > 0; --Count)
      Each();
  }

private:
  StringRef Rest;
};

class Applier {
public:
  Applier(MachineFunction &MF, const Index &Known, Numbers &In)
      : MF(MF), Known(Known), In(In), TII(*MF.getSubtarget().getInstrInfo()) {}

  // Returns why LLVM rejects the new code, in which case the function is unchanged.
  std::optional<std::string> apply() {
    MachineFrameInfo &Frame = MF.getFrameInfo();
    In.forEach([&] {
      int Id = In.next();
      NewSlots[Id] = Frame.CreateSpillStackObject(In.next(), Align(4));
    });
    for (MachineBasicBlock *Block : Known.Blocks)
      In.forEach([&] { build(*Block); });

    if (std::optional<std::string> Fault = firstIllegal()) {
      for (auto [MI, Origin] : Built)
        MI->eraseFromParent();
      for (auto [Id, Slot] : NewSlots)
        Frame.RemoveStackObject(Slot);
      return Fault;
    }
    for (auto [MI, Origin] : Built)
      if (Origin && MI->isCall() && Origin->shouldUpdateAdditionalCallInfo())
        MF.moveAdditionalCallInfo(Origin, MI);
    for (MachineInstr *Old : Known.Instrs)
      Old->eraseFromParent();
    for (MachineBasicBlock *Block : Known.Blocks) {
      Block->clearLiveIns();
      In.forEach([&] { addLiveIn(*Block); });
    }
    In.forEach([&] { Frame.RemoveStackObject(In.next()); });
    return std::nullopt;
  }

private:
  MachineFunction &MF;
  const Index &Known;
  Numbers &In;
  const TargetInstrInfo &TII;
  std::map<int, int> NewSlots;
  std::vector<std::pair<MachineInstr *, MachineInstr *>> Built;

  void addLiveIn(MachineBasicBlock &Block) {
    const TargetRegisterInfo &TRI = *MF.getSubtarget().getRegisterInfo();
    MCRegister Whole(In.next()), Part(In.next());
    Block.addLiveIn(Whole, Whole == Part ? LaneBitmask::getAll()
                                         : TRI.getSubRegIndexLaneMask(TRI.getSubRegIndex(Whole, Part)));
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
  void build(MachineBasicBlock &Block) {
    int64_t Position = In.next(), Opcode = In.next();
    MachineInstr *Origin = Position < 0 ? nullptr : Known.Instrs[Position];
    if (Opcode < 0) {
      Built.emplace_back(&MF.cloneMachineInstrBundle(Block, Block.end(), *Origin), Origin);
      for (MachineOperand &Op : mi_bundle_ops(*Built.back().first))
        if (Op.isReg() && Op.isUse())
          Op.setIsKill(false);
      return;
    }
    MachineInstr *MI = MF.CreateMachineInstr(TII.get(Opcode), Origin ? Origin->getDebugLoc() : DebugLoc(), true);
    Block.push_back(MI);
    Built.emplace_back(MI, Origin);
    MI->setFlags(In.next());
    In.forEach([&] { addOperand(*MI, Origin); });
    SmallVector<MachineMemOperand *> Accesses;
    In.forEach([&] { Accesses.push_back(access(*MI)); });
    MI->setMemRefs(MF, Accesses);
    if (Origin && Origin->getOpcode() == MI->getOpcode())
      MI->cloneInstrSymbols(MF, *Origin);
  }

  // An access without a number is a new spill or reload, of the slot that the instruction names.
  MachineMemOperand *access(const MachineInstr &MI) {
    if (int64_t Id = In.next(); Id >= 0)
      return Known.Accesses[Id];
    auto Flags = static_cast<MachineMemOperand::Flags>(In.next());
    int Slot = find_if(MI.operands(), [](const MachineOperand &Op) { return Op.isFI(); })->getIndex();
    return MF.getMachineMemOperand(MachinePointerInfo::getFixedStack(MF, Slot), Flags,
                                   LocationSize::precise(In.next()), Align(4));
  }

  void addOperand(MachineInstr &MI, const MachineInstr *Origin) {
    enum Kind { Reg, Imm, Block, Slot, NoReg, FromOrigin };
    unsigned Position = MI.getNumOperands();
    int64_t Which = In.next(), Value = In.next();
    switch (Which) {
    case Reg: {
      int64_t Bits = In.next(), TiedTo = In.next();
      MI.addOperand(MF, MachineOperand::CreateReg(Value, Bits & Def, Bits & Implicit, Bits & Kill, Bits & Dead,
                                                  Bits & Undef, Bits & EarlyClobber, 0, MI.isDebugInstr()));
      if (TiedTo >= 0 && !MI.getOperand(Position).isTied())
        MI.tieOperands(TiedTo, Position);
      return;
    }
    case Imm:
      return MI.addOperand(MF, MachineOperand::CreateImm(Value));
    case Block:
      return MI.addOperand(MF, MachineOperand::CreateMBB(Known.Blocks[Value]));
    case Slot:
      return MI.addOperand(MF, MachineOperand::CreateFI(NewSlots.count(Value) ? NewSlots[Value] : Value));
    case NoReg:
      return MI.addOperand(MF, MachineOperand::CreateReg(Register(), false));
    default:
      return MI.addOperand(MF, Origin->getOperand(Value));
    }
  }
};

} // namespace wavesat
