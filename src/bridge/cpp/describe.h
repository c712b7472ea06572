// Writes a machine function as the JSON of `machine::Function`.
#pragma once

#include "llvm/Analysis/AliasAnalysis.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/CodeGen/MIRYamlMapping.h"
#include "llvm/CodeGen/MachineBlockFrequencyInfo.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/PseudoSourceValue.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/JSON.h"
#include "llvm/Target/TargetMachine.h"

namespace wavesat {
using namespace llvm;

// What the numbers and names in a description stand for.
struct Index {
  std::vector<MachineBasicBlock *> Blocks;
  std::vector<MachineInstr *> Instrs;
  std::vector<MachineMemOperand *> Accesses;
};

// The bits of `RegOperand` on the wire.
enum RegBits { Def = 1, Implicit = 2, Undef = 4, EarlyClobber = 8, Dead = 16, Kill = 32 };

class Describer {
public:
  // Without analyses this describes final code: bundles are opened, and only spills keep their accesses.
  Describer(MachineFunction &MF, raw_ostream &OS, const MachineBlockFrequencyInfo *Frequencies,
            AAResults *Aliases)
      : MF(MF), J(OS), TRI(*MF.getSubtarget().getRegisterInfo()), Frequencies(Frequencies),
        Aliases(Aliases) {}

  Index describe() {
    for (MachineBasicBlock &Block : MF) {
      BlockNumbers[&Block] = Found.Blocks.size();
      Found.Blocks.push_back(&Block);
    }
    J.object([&] {
      J.attribute("name", json::fixUTF8(MF.getName()));
      J.attributeObject("context", [&] { context(); });
      J.attributeArray("slots", [&] { slots(); });
      J.attributeArray("blocks", [&] {
        for (MachineBasicBlock &Block : MF)
          J.object([&] { block(Block); });
      });
      J.attributeArray("disjoint", [&] {
        for (auto [First, Second] : Disjoint)
          J.value({First, Second});
      });
    });
    return std::move(Found);
  }

private:
  // Alias queries are quadratic, so each access is compared with this many before it.
  static constexpr size_t AliasWindow = 64;

  MachineFunction &MF;
  json::OStream J;
  const TargetRegisterInfo &TRI;
  const MachineBlockFrequencyInfo *Frequencies;
  AAResults *Aliases;
  Index Found;
  DenseMap<const MachineBasicBlock *, unsigned> BlockNumbers;
  std::vector<std::pair<unsigned, unsigned>> Disjoint;

  template <class Test> void registersWhere(json::OStream &J, StringRef Key, Test Holds) {
    J.attributeArray(Key, [&] {
      for (unsigned Reg : singleRegisters())
        if (Holds(Reg))
          J.value(Reg);
    });
  }

  const std::vector<unsigned> &singleRegisters() {
    static const std::vector<unsigned> Singles = [&] {
      std::vector<unsigned> Regs;
      for (unsigned Reg = 1; Reg < TRI.getNumRegs(); ++Reg)
        if (range_size(TRI.subregs(Reg)) == 2)
          Regs.push_back(Reg);
      return Regs;
    }();
    return Singles;
  }

  void context() {
    const TargetSubtargetInfo &Subtarget = MF.getSubtarget();
    const MachineRegisterInfo &MRI = MF.getRegInfo();
    J.attribute("cpu", Subtarget.getCPU());
    J.attribute("calling_convention", MF.getFunction().getCallingConv());
    J.attribute("requested_features", Subtarget.getFeatureString());
    J.attributeArray("features", [&] {
      for (const SubtargetFeatureKV &Feature : Subtarget.getEnabledProcessorFeatures())
        J.value(Feature.Key);
    });
    J.attributeObject("attributes", [&] {
      for (Attribute Each : MF.getFunction().getAttributes().getFnAttrs())
        if (Each.isStringAttribute() && Each.getKindAsString().starts_with("amdgpu-"))
          J.attribute(Each.getKindAsString(), json::fixUTF8(Each.getValueAsString()));
    });
    J.attribute("stack_size", MF.getFrameInfo().getStackSize());
    if (!Frequencies)
      J.attribute("code_bytes", codeBytes());
    J.attribute("virtual_registers", any_of(seq(MRI.getNumVirtRegs()), [&](unsigned Number) {
                  return !MRI.reg_nodbg_empty(Register::index2VirtReg(Number));
                }));
    J.attribute("tracks_liveness", MRI.tracksLiveness());
    registersWhere(J, "reserved", [&](unsigned Reg) { return MRI.isReserved(Reg); });
    J.attributeArray("callee_saved", [&] {
      for (const MCPhysReg *Reg = MRI.getCalleeSavedRegs(); Reg && *Reg; ++Reg)
        J.value(*Reg);
    });
    // AMDGPU's function info has no installed header, but it prints itself.
    std::string Info;
    raw_string_ostream InfoStream(Info);
    yaml::Output Yaml(InfoStream);
    std::unique_ptr<yaml::MachineFunctionInfo> Printable(MF.getTarget().convertFuncInfoToYAML(MF));
    Yaml << Printable;
    J.attribute("function_info", Info);
  }

  uint64_t codeBytes() {
    uint64_t Bytes = 0;
    for (const MachineBasicBlock &Block : MF) {
      Bytes = alignTo(Bytes, Block.getAlignment());
      for (const MachineInstr &MI : Block)
        Bytes += MI.isMetaInstruction() ? 0 : MF.getSubtarget().getInstrInfo()->getInstSizeInBytes(MI);
    }
    return Bytes;
  }

  bool isSpill(const MachineMemOperand &Access) {
    auto *Slot = dyn_cast_or_null<FixedStackPseudoSourceValue>(Access.getPseudoValue());
    return Slot && MF.getFrameInfo().isSpillSlotObjectIndex(Slot->getFrameIndex());
  }

  void slots() {
    const MachineFrameInfo &Frame = MF.getFrameInfo();
    for (int Slot = Frame.getObjectIndexBegin(); Slot < Frame.getObjectIndexEnd(); ++Slot)
      if (!Frame.isDeadObjectIndex(Slot))
        J.value(json::Object{{"id", Slot},
                             {"bytes", Frame.getObjectSize(Slot)},
                             {"spill", Frame.isSpillSlotObjectIndex(Slot) && !Frame.getStackID(Slot)}});
  }

  void block(MachineBasicBlock &Block) {
    J.attribute("frequency", Frequencies ? Frequencies->getBlockFreqRelativeToEntryBlock(&Block) : 1);
    J.attributeArray("successors", [&] {
      for (const MachineBasicBlock *Successor : Block.successors())
        J.value(BlockNumbers[Successor]);
    });
    J.attributeArray("live_in", [&] {
      for (const auto &LiveIn : Block.liveins_dbg()) {
        if (!Frequencies)
          break;
        if (LiveIn.LaneMask.all() || range_size(TRI.subregs(LiveIn.PhysReg)) <= 2) {
          J.value(LiveIn.PhysReg.id());
          continue;
        }
        for (MCSubRegIndexIterator Part(LiveIn.PhysReg, &TRI); Part.isValid(); ++Part)
          if (TRI.getSubRegIdxSize(Part.getSubRegIndex()) == 32 &&
              (TRI.getSubRegIndexLaneMask(Part.getSubRegIndex()) & LiveIn.LaneMask).any())
            J.value(Part.getSubReg().id());
      }
    });
    size_t FirstAccess = Found.Accesses.size();
    J.attributeArray("instrs", [&] {
      for (MachineInstr &MI : Block.instrs())
        if (Frequencies ? !MI.isInsideBundle() : !MI.isBundle())
          J.array([&] { instr(MI); });
    });
    if (Aliases)
      findDisjoint(FirstAccess);
  }

  void instr(MachineInstr &MI) {
    J.value(MI.getOpcode());
    // Most operands are registers and constants, and the JSON writer is slow at small things.
    J.rawValue([&](raw_ostream &Out) {
      ListSeparator Comma(",");
      Out << '[';
      for (const MachineOperand &Operand : MI.operands()) {
        Out << Comma;
        operand(Out, MI, Operand);
      }
      Out << ']';
    });
    J.array([&] {
      for (MachineMemOperand *Access : MI.memoperands())
        if (Frequencies || isSpill(*Access))
          J.array([&] { access(Access); });
    });
    J.value(MI.getFlags() & ~(MachineInstr::BundledPred | MachineInstr::BundledSucc));
    J.value(Found.Instrs.size());
    Found.Instrs.push_back(&MI);
  }

  void operand(raw_ostream &Out, const MachineInstr &MI, const MachineOperand &Op) {
    if (Op.isReg() && Op.getReg().isPhysical()) {
      Out << "{\"r\":[" << Op.getReg().id() << ','
          << (Op.isDef() * Def | Op.isImplicit() * Implicit | Op.isUndef() * Undef |
              Op.isEarlyClobber() * EarlyClobber | Op.isDead() * Dead | Op.isKill() * Kill);
      if (Op.isTied() && Op.isUse())
        Out << ',' << MI.findTiedOperandIdx(Op.getOperandNo()) << "]}";
      else
        Out << ",null]}";
    } else if (Op.isImm()) {
      Out << "{\"i\":" << Op.getImm() << '}';
    } else {
      json::OStream Rare(Out);
      Rare.object([&] { rareOperand(Rare, Op); });
    }
  }

  void rareOperand(json::OStream &J, const MachineOperand &Op) {
    if (Op.isMBB()) {
      J.attribute("b", BlockNumbers[Op.getMBB()]);
    } else if (Op.isFI()) {
      J.attribute("f", Op.getIndex());
    } else if (Op.isRegMask()) {
      registersWhere(J, "c", [&](unsigned Reg) { return Op.clobbersPhysReg(Reg); });
    } else {
      std::string Text;
      // Printing metadata numbers the whole module; it never matters to a rewrite.
      if (Op.isMetadata())
        Text = "!metadata";
      else
        raw_string_ostream(Text) << Op;
      J.attribute("s", json::fixUTF8(Text));
    }
  }

  void access(MachineMemOperand *Access) {
    J.value(Found.Accesses.size());
    Found.Accesses.push_back(Access);
    J.value(Access->getAddrSpace());
    LocationSize Size = Access->getSize();
    J.value(Size.hasValue() ? json::Value(Size.getValue().getKnownMinValue()) : json::Value(nullptr));
    J.value(Access->getAlign().value());
    J.value(static_cast<unsigned>(Access->getFlags()) |
            isHiddenArgument(*Access) * MachineMemOperand::MODereferenceable);
    J.value(Access->isAtomic());
  }

  // A kernel's hidden arguments exist like its others (`getImplicitArgNumBytes`), but are not marked so.
  bool isHiddenArgument(const MachineMemOperand &Access) {
    const Function &F = MF.getFunction();
    if (!Access.getValue() || !Access.getSize().hasValue() || F.getCallingConv() != CallingConv::AMDGPU_KERNEL ||
        MF.getTarget().getTargetTriple().getOS() != Triple::AMDHSA || F.hasFnAttribute("amdgpu-no-implicitarg-ptr"))
      return false;
    int64_t Offset = 0;
    auto *Base = dyn_cast<CallBase>(GetPointerBaseWithConstantOffset(Access.getValue(), Offset, F.getDataLayout()));
    auto *Version = mdconst::extract_or_null<ConstantInt>(F.getParent()->getModuleFlag("amdhsa_code_object_version"));
    int64_t Bytes = F.getFnAttributeAsParsedInteger("amdgpu-implicitarg-num-bytes",
                                                    Version && Version->getZExtValue() >= 500 ? 256 : 56);
    Offset += Access.getOffset();
    return Base && Base->getIntrinsicID() == Intrinsic::amdgcn_implicitarg_ptr && Offset >= 0 &&
           Offset + int64_t(Access.getSize().getValue().getKnownMinValue()) <= Bytes;
  }

  // The query of `MachineInstr::mayAlias`, for two memory operands.
  bool areDisjoint(BatchAAResults &Batch, const MachineMemOperand &A, const MachineMemOperand &B) {
    if (!A.getSize().hasValue() || !B.getSize().hasValue() || !A.getValue() || !B.getValue() ||
        A.getOffset() < 0 || B.getOffset() < 0)
      return false;
    int64_t Low = std::min(A.getOffset(), B.getOffset());
    auto End = [&](const MachineMemOperand &Access) {
      return Access.getOffset() + int64_t(Access.getSize().getValue().getKnownMinValue());
    };
    if (A.getValue() == B.getValue())
      return End(A) <= B.getOffset() || End(B) <= A.getOffset();
    auto Location = [&](const MachineMemOperand &Access) {
      return MemoryLocation(Access.getValue(), LocationSize::precise(End(Access) - Low), Access.getAAInfo());
    };
    return Batch.isNoAlias(Location(A), Location(B));
  }

  void findDisjoint(size_t First) {
    if (Found.Accesses.size() < First + 2)
      return;
    BatchAAResults Batch(*Aliases);
    for (size_t Later = First; Later < Found.Accesses.size(); ++Later)
      for (size_t Earlier = std::max(First + AliasWindow, Later) - AliasWindow; Earlier < Later; ++Earlier) {
        const MachineMemOperand &A = *Found.Accesses[Earlier], &B = *Found.Accesses[Later];
        if ((A.isStore() || B.isStore()) && !A.isInvariant() && !B.isInvariant() &&
            A.getAddrSpace() == B.getAddrSpace() && areDisjoint(Batch, A, B))
          Disjoint.emplace_back(Earlier, Later);
      }
  }
};

} // namespace wavesat
